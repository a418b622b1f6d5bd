import { describe, expect, test } from 'vitest';
import type { Diagnosis } from '../../../src/features/inspect/diagnose/diagnose.ts';
import { type Lab, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

async function found({ ok }: Pick<Lab, 'ok'>, check: string, args = {}) {
  const { findings, unchecked }: Diagnosis = await ok('pve_diagnose', args);
  return {
    findings: findings.filter((finding) => finding.check === check),
    gaps: unchecked.flatMap((gap) => (gap.check.includes(check) ? gap.reason : [])).join('\n'),
  };
}

test('a read-only root at 100% is no finding, and a full data disk beside it is', async () => {
  const lab = await startLab();
  const mount = (mountpoint: string, type: string) => ({ mountpoint, type, size: 2 ** 30, use: 1 });
  lab.sim.guest(120).mounts = [mount('/', 'erofs'), mount('/snap/a', 'squashfs'), mount('/dev', 'devfs')];
  lab.sim.guest(130).mounts = [mount('/', 'erofs'), mount('/data', 'ext4')];
  const container = Object.assign(lab.sim.guest(210), { filesystemUse: 1 });
  container.config.rootfs = `${container.config.rootfs},ro=1`;
  lab.sim.refreshResources();
  expect((await found(lab, 'filesystems')).findings).toMatchObject([
    { vmids: [130], evidence: ['/data is 100% of 1G'] },
  ]);
  expect((await lab.ok('pve_guest', { vmid: 130 })).filesystems).toMatchObject([{ mount: '/data' }]);
});

describe('a guest whose config is under the old name of a node', () => {
  async function renamedLab() {
    const lab = await startLab();
    lab.sim.addGuest({ vmid: 100, name: 'left', node: 'oak', config: { tags: 'old' } }).node = 'pine';
    return lab;
  }
  const CAUSE = /pine was renamed or removed.*mv \/etc\/pve\/nodes\/pine\/qemu-server\/100\.conf/;

  test('is listed, counted and diagnosed with that cause, and its node is never asked', async () => {
    const lab = await renamedLab();
    for (const select of [undefined, 'tag:old', 'node:pine']) {
      const { data, text } = await lab.call('pve_list', { select });
      expect(data.items).toContainEqual(expect.objectContaining({ vmid: 100, node: 'pine', state: 'unknown' }));
      expect(text).toMatch(CAUSE);
    }
    const status = await lab.call('pve_status');
    expect(status.data).toMatchObject({ guests: { unknown: 1 }, nodes: { length: 3 } });
    expect(status.text).toMatch(CAUSE);
    for (const args of [{}, { vmid: 100 }])
      expect((await found(lab, 'strays', args)).findings).toMatchObject([{ severity: 'critical', vmids: [100] }]);
    expect(await lab.error('pve_guest', { vmid: 100 })).toMatch(CAUSE);
    expect(await lab.error('pve_list', { node: 'pine' })).toContain('select node:pine');
    lab.sim.addVolume({ volid: 'local-lvm:vm-777-disk-0' });
    const disks = await lab.ok('pve_list', { kind: 'disks' });
    expect(disks.items.filter(({ orphan }: { orphan?: boolean }) => orphan)).toEqual([]);
    expect(lab.sim.requests.filter(({ path }) => path.includes('/pine/'))).toEqual([]);
  });

  test('is not changed, keeps its id, and hinders no other guest', async () => {
    const lab = await renamedLab();
    for (const [tool, args] of [
      ['pve_power', { action: 'start' }],
      ['pve_configure', { set: { cores: 2 } }],
      ['pve_migrate', { target: 'oak' }],
      ['pve_destroy', {}],
    ] as const)
      expect(await lab.error(tool, { vmid: 100, ...args })).toMatch(CAUSE);
    expect((await lab.call('pve_power', { vmid: 'tag:old', action: 'start' })).text).toMatch(/renamed or removed/);
    expect(lab.writes()).toEqual([]);
    expect(await lab.ok('pve_clone', { vmid: 9000, name: 'fresh' })).toMatchObject({ vmid: 101 });
    expect((await lab.confirmed('pve_destroy', { vmid: 101 })).data.status).toBe('done');
  });
});

test('guests with the same MAC are ranked by whether they can meet', async () => {
  const lab = await startLab();
  const { sim } = lab;
  const MAC = 'BC:24:11:AA:BB:0C';
  sim.guest(120).config.net0 = `virtio=${MAC},bridge=vmbr0`;
  sim.guest(9000).config.net0 = `virtio=${MAC},bridge=vmbr0`;
  const ranks = async (args = {}) =>
    (await found(lab, 'macs', args)).findings.map(({ severity, vmids }) => [severity, vmids]);
  expect(await ranks()).toEqual([]);
  sim.guest(210).config.net1 = `name=eth1,bridge=vmbr0,hwaddr=${MAC.toLowerCase()}`;
  for (const args of [{}, { vmid: 120 }, { node: 'elm' }])
    expect(await ranks(args)).toEqual([['critical', [120, 210]]]);
  expect(await ranks({ vmid: 130 })).toEqual([]);
  delete sim.guest(210).config.net1;
  const copy = sim.addGuest({ vmid: 300, name: 'copy', node: 'elm' });
  for (const [rest, severity] of [
    ['', 'warning'],
    [',link_down=1', 'info'],
    [',tag=99', 'info'],
  ]) {
    copy.config.net0 = `e1000,macaddr=${MAC},bridge=vmbr0${rest}`;
    expect(await ranks({ vmid: 120 })).toEqual([[severity, [120, 300]]]);
  }
});

describe.each(VERSIONS)('why a guest cannot start, on Proxmox VE %i', (version) => {
  const gpu = (node: string, slot: number) => `node=${node},path=0000:0${slot}:00.0,id=10de:2231`;
  const DRIVE = { ide2: 'local-lvm:vm-300-cloudinit,media=cdrom' };

  async function equippedLab() {
    const lab = await startLab({ version });
    const { sim } = lab;
    sim.storage('local').content.push('snippets');
    sim.addVolume({ volid: 'local:snippets/here.yml' });
    sim.addVolume({ volid: 'local:snippets/on-elm.yml', node: 'elm' });
    sim.mappings.pci.set('far', { map: [gpu('elm', 1)] });
    sim.mappings.pci.set('pulled', { map: [gpu('oak', 2)] });
    sim.mappings.pci.set('pair', { map: [gpu('oak', 3), gpu('oak', 4)] });
    sim.mappings.usb.set('key', { map: ['node=oak,id=1050:0407'] });
    sim.mappings.dir.set('media', { map: ['node=oak,path=/srv/gone'] });
    sim.node('oak').absent.push('0000:02:00.0', '1050:0407', '/srv/gone', '0000:09:00');
    Object.assign(sim.guest(120).config, { hostpci0: 'mapping=pair', hostpci1: '05:00' });
    return lab;
  }

  test('diagnosis names an obstacle exactly when the start fails', { tags: 'slow' }, async () => {
    const lab = await equippedLab();
    const guest = lab.sim.addGuest({ vmid: 300, name: 'spare', node: 'oak' });
    const plain = guest.config;
    const cases: [Record<string, string | number>, string?][] = [
      [{ cores: 10, sockets: 2, vcpus: 2 }, 'it has 20 CPUs, and oak only 16'],
      [{ ...DRIVE, cicustom: 'vendor=local:snippets/on-elm.yml' }, 'on-elm.yml does not exist on oak'],
      [{ hookscript: 'gone:snippets/hook.sh' }, 'is on a storage that does not exist'],
      [{ hostpci0: 'mapping=deleted' }, 'PCI mapping deleted does not exist'],
      [{ hostpci0: 'mapping=far' }, 'has no entry for oak, only for elm'],
      [{ hostpci0: 'mapping=pulled' }, "pci device '0000:02:00.0' not found"],
      [{ usb0: 'mapping=key' }, "usb device '1050:0407' not found"],
      [{ virtiofs0: 'dirid=media' }, 'Path /srv/gone does not exist'],
      [{ virtiofs0: 'other,cache=never' }, 'directory mapping other does not exist'],
      [{ hostpci0: '09:00' }, 'oak has no PCI device 0000:09:00'],
      [{ hostpci0: 'host=0000:05:00.1' }, 'is in use by web-a (120)'],
      [{ hostpci0: 'mapping=pair', hostpci1: 'mapping=pair' }, 'every device of mapping pair is in use by web-a'],
      [{ hostpci0: '06:00,pcie=1' }, 'needs the machine type q35'],
      [{ hostpci0: 'mapping=pair', hostpci1: '05:00.0,mdev=small', usb0: 'host=1050:0407' }],
      [{ cicustom: 'user=local:snippets/unread.yml', cores: 16 }],
    ];
    for (const [settings, obstacle] of cases) {
      Object.assign(guest, { state: 'stopped', config: { ...plain, ...settings } });
      const { findings } = await found(lab, 'start', { vmid: 300 });
      expect(findings.flatMap(({ evidence }) => evidence)).toEqual([
        expect.stringContaining(obstacle ?? 'no obstacle'),
      ]);
      expect((await lab.call('pve_power', { vmid: 300, action: 'start' })).failed, obstacle).toBe(Boolean(obstacle));
    }
    expect(lab.sim.requests.find(({ path }) => path.endsWith('/hardware/pci'))?.params['pci-class-blacklist']).toBe('');
  });

  test('what a token cannot see is a gap, and never missing', async () => {
    const lab = await equippedLab();
    const config = { ...DRIVE, cicustom: 'user=local:snippets/here.yml', hostpci0: 'mapping=pair' };
    const guest = lab.sim.addGuest({ vmid: 300, name: 'spare', node: 'oak', config });
    const weak = await lab.connect({
      env: tokenEnv(lab.sim, { '/vms': ['VM.Audit'], '/storage': ['Datastore.Audit'] }),
    });
    const { findings, gaps } = await found(weak, 'start', { vmid: 300 });
    expect(findings).toMatchObject([{ severity: 'info', evidence: [expect.stringContaining('only in part')] }]);
    expect(gaps).toMatch(/here\.yml.*Datastore\.Allocate on \/storage\/local/);
    expect(gaps).toContain('Mapping.Audit on /mapping/pci/pair');
    guest.config.cores = 32;
    expect((await found(weak, 'start', { vmid: 300 })).findings[0]?.evidence).toEqual([
      'it has 32 CPUs, and oak only 16',
    ]);
  });
});

test("a container's hook script is checked, its host paths are gaps, and a pending removal counts", async () => {
  const lab = await startLab();
  lab.sim.storage('local').content.push('snippets');
  const guest = Object.assign(lab.sim.guest(210), { state: 'stopped' });
  Object.assign(guest.config, {
    hookscript: 'local:snippets/a.sh',
    mp0: '/tank/a,mp=/a',
    dev0: '/dev/dri/card1',
    cores: 64,
  });
  const { findings, gaps } = await found(lab, 'start', { vmid: 210 });
  expect(findings[0]?.evidence).toEqual(['hookscript: local:snippets/a.sh does not exist on elm']);
  expect(gaps).toContain('/tank/a (mp0), /dev/dri/card1 (dev0)');
  guest.pending.hookscript = null;
  expect((await found(lab, 'start', { vmid: 210 })).findings).toMatchObject([{ severity: 'info' }]);
});

test("lists, status and metrics tell from a pool's totals that NoAccess hides a running guest", async () => {
  const { sim, connect, call } = await startLab();
  for (const vmid of [120, 130]) sim.guest(vmid).pool = 'lab';
  const barred = await connect({ env: tokenEnv(sim, { '/': ['Administrator'], '/vms/120': ['NoAccess'] }) });
  for (const [tool, args] of [
    ['pve_list', {}],
    ['pve_status', {}],
    ['pve_metrics', { vmid: 'state:running' }],
  ] as const) {
    expect((await barred.call(tool, args)).text).toContain('running guests of pool lab are hidden');
    expect((await call(tool, args)).text).not.toContain('hidden');
  }
});
