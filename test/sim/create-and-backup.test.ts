import { describe, expect, it } from 'vitest';
import { expiredBackups } from '../../src/sim/model/retention.ts';
import { startBench, tokenHeader } from './harness.ts';

const IMAGE = 'local:import/debian-12-genericcloud-amd64.qcow2';
const TEMPLATE = 'local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst';

describe.each([8, 9] as const)('version %i', (version) => {
  it('creates a VM from a cloud image with a pool token, and starts it in a second task', async () => {
    const { sim, call, finish, clock } = await startBench({ version });
    const acl = { '/pool/lab': ['PVEVMAdmin'], '/storage': ['PVEDatastoreUser'], '/sdn': ['PVESDNUser'] };
    const disks = { scsi0: `local-lvm:0,import-from=${IMAGE}`, ide2: 'local-lvm:cloudinit' };
    const params = { vmid: 300, pool: 'lab', start: 1, agent: '1', net0: 'virtio,bridge=vmbr0', ...disks };
    await finish((await call('POST', '/nodes/oak/qemu', params, tokenHeader(sim.addToken('a@pve!t', acl)))).data);
    expect(sim.guest(300)).toMatchObject({
      pool: 'lab',
      state: 'stopped',
      config: { scsi0: 'local-lvm:vm-300-disk-0,size=3G' },
    });
    await clock.advance(5000);
    expect((await call('POST', '/nodes/oak/qemu/300/agent/ping', {})).status).toBe(200);
  });

  it('creates a container with the default of its version, and leaves nothing after a failure', async () => {
    const { sim, call, run } = await startBench({ version });
    const before = sim.state();
    expect((await call('POST', '/nodes/oak/lxc', { vmid: 300, ostemplate: TEMPLATE })).status).toBe(400);
    const params = { vmid: 300, ostemplate: TEMPLATE, storage: 'local-lvm' };
    expect((await run('/nodes/elm/lxc', params)).exitStatus).toMatch(/^unable to create CT 300 - .*does not exist/);
    expect(sim.state()).toEqual(before);
    await run('/nodes/oak/lxc', params);
    expect(sim.guest(300).config.rootfs).toBe('local-lvm:vm-300-disk-0,size=4G');
    expect(sim.guest(300).config.unprivileged).toBe(version === 9 ? 1 : undefined);
  });

  it.each(['nas', 'vault'])('backs up to %s and restores both kinds', async (storage) => {
    const { sim, call, run } = await startBench({ version });
    sim.addStorage({ id: 'vault', type: 'pbs' });
    sim.guest(120).files.set('/etc/motd', Buffer.from('hello'));
    const newest = async (vmid: number) =>
      (await call('GET', `/nodes/oak/storage/${storage}/content?vmid=${vmid}`)).data.at(-1);
    expect((await call('POST', '/nodes/oak/vzdump', { vmid: '210', storage })).data).toBe('OK');
    await run('/nodes/oak/vzdump', { vmid: '120', storage, 'notes-template': '{{guestname}} on {{node}}' });
    await run('/nodes/elm/vzdump', { vmid: '210', storage });
    const { volid: archive, notes } = await newest(120);
    expect(notes).toBe('web-a on oak');
    expect((await call('GET', `/nodes/oak/vzdump/extractconfig?volume=${archive}`)).data).toContain('name: web-a\n');

    expect((await run('/nodes/oak/qemu', { vmid: 120, archive, force: 1 })).exitStatus).toBe(
      'unable to restore VM 120 - vm is running',
    );
    await run('/nodes/ash/qemu', { vmid: 300, archive, unique: 1, name: 'copy' });
    expect(sim.guest(300).config).toMatchObject({ name: 'copy', scsi0: 'local-lvm:vm-300-disk-0,size=20G' });
    expect(sim.guest(300).config.net0).not.toBe(sim.guest(120).config.net0);
    expect(String(sim.guest(300).files.get('/etc/motd'))).toBe('hello');
    await run('/nodes/oak/lxc', { vmid: 301, ostemplate: (await newest(210)).volid, restore: 1, storage: 'ceph' });
    expect(sim.guest(301).config).toEqual({ ...sim.guest(210).config, rootfs: 'ceph:vm-301-disk-0,size=8G' });
  });
});

describe('a backup', () => {
  it('overwrites a stopped guest, whose other disks become unused', async () => {
    const { sim, call, run } = await startBench();
    const archive = sim.addBackup({ vmid: 120, storage: 'local' });
    await run('/nodes/oak/qemu/120/status/stop');
    await call('PUT', '/nodes/oak/qemu/120/config', { cores: 8, scsi1: 'local-lvm:1' });
    await run('/nodes/oak/qemu', { vmid: 120, archive, force: 1 });
    expect(sim.guest(120).config).toMatchObject({ cores: 2, unused0: 'local-lvm:vm-120-disk-1' });
  });

  it('prunes by default, and fails at the limit if told not to', async () => {
    const { sim, run } = await startBench();
    sim.storage('nas').retention = 'keep-last=2';
    const refused = await run('/nodes/oak/vzdump', { vmid: '120', storage: 'nas', remove: 0 });
    expect([refused.exitStatus, refused.log.join()]).toEqual([
      'job errors',
      expect.stringContaining('max backup limit of 2'),
    ]);
    await run('/nodes/oak/vzdump', { vmid: '120', storage: 'nas' });
    expect(sim.storage('nas').files).toHaveLength(2);
  });

  it('is kept if it is the newest of a period', () => {
    const backups = [1, 2, 25, 26, 49].map((hours) => ({
      name: `${hours}`,
      content: 'backup',
      format: 'vma',
      size: 1,
      ctime: 864_000 - hours * 3600,
    }));
    expect(expiredBackups(backups, 'keep-last=1,keep-daily=1').map(({ name }) => name)).toEqual(['2', '26', '49']);
  });

  it('job that is given ids forgets that it covered all', async () => {
    const { call } = await startBench();
    const uncovered = async () => (await call('GET', '/cluster/backup-info/not-backed-up')).data.length;
    await call('POST', '/cluster/backup', { id: 'nightly', schedule: '02:00', all: 1, storage: 'nas' });
    expect(await uncovered()).toBe(0);
    await call('PUT', '/cluster/backup/nightly', { vmid: '120' });
    expect(await uncovered()).toBe(4);
  });
});

it('downloads once, checks checksums, and fails on request', async () => {
  const { sim, call, run } = await startBench();
  const url = 'https://images.example.test/a';
  const fetch = async (params: object = {}) =>
    (await run('/nodes/elm/storage/local/download-url', { url, content: 'import', filename: 'a b.qcow2', ...params }))
      .exitStatus;
  sim.urls.set(url, { error: 'ERROR 404: Not Found.' });
  expect(await fetch()).toMatch(/^download failed/);
  sim.urls.set(url, { checksum: 'aa' });
  expect(await fetch({ checksum: 'bb', 'checksum-algorithm': 'md5' })).toMatch(/^checksum mismatch/);
  expect(await fetch()).toBe('OK');
  expect(await fetch()).toMatch(/^refusing to override/);
  expect(await fetch({ checksum: 'AA', 'checksum-algorithm': 'md5' })).toBe('OK');
  const [{ template }] = (await call('GET', '/nodes/elm/aplinfo')).data;
  await run('/nodes/elm/aplinfo', { storage: 'local', template });
  expect((await call('GET', '/nodes/elm/storage/local/content')).data).toMatchObject([
    { volid: 'local:import/a_b.qcow2' },
    { volid: `local:vztmpl/${template}` },
  ]);
});
