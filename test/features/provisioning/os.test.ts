// @module-tag slow
import { describe, expect, test } from 'vitest';
import { installerStage } from '../../../src/sim/model/installer.ts';
import { spawnServer } from '../../support/binary.ts';
import { envFor, startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const INSTALLER = 'local:iso/Win11_24H2_English_x64.iso';
const WINDOWS = { type: 'vm', name: 'win', os: 'windows11', image: INSTALLER, node: 'oak' };

async function windowsLab(options = {}) {
  const lab = await startLab(options);
  lab.sim.addVolume({ volid: INSTALLER });
  let count = 0;
  /** Creates a VM, and gives what was sent and the warnings. */
  const create = async (more = {}) => {
    const { warnings = [] } = await lab.ok('pve_create_guest', { ...WINDOWS, name: `vm-${++count}`, ...more });
    return { sent: lab.writes(/\/qemu$/).at(-1)!.params, said: warnings.join('\n') };
  };
  const stage = (vmid: number) => installerStage(lab.sim.guest(vmid), lab.clock.now());
  return { ...lab, create, stage };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('an installer is two calls away from its first screen', async () => {
    const { ok, sim, stage } = await windowsLab({ version });
    const { image } = await ok('pve_download', { url: 'https://example.com/Win11_25H2.iso', node: 'oak' });
    const { vmid } = await ok('pve_create_guest', { ...WINDOWS, image, start: true });
    expect(sim.guest(vmid).config).toMatchObject({
      ostype: 'win11',
      machine: expect.stringContaining('q35'),
      efidisk0: expect.stringContaining('pre-enrolled-keys=1'),
      tpmstate0: expect.stringContaining('version=v2.0'),
      sata0: expect.stringContaining('size=64G'),
      net0: expect.stringMatching(/^e1000=/),
      boot: 'order=sata0;ide2',
    });
    expect([stage(vmid), new Set(sim.guest(vmid).typed)]).toEqual(['setup', new Set(['up'])]);
    expect(await ok('pve_console', { vmid })).toMatchObject({ width: 800, height: 600 });
  });

  test('a TPM on file storage is warned of where it prevents snapshots', async () => {
    const { create, sim } = await windowsLab({ version });
    sim.storage('local').content.push('images');
    expect((await create({ storage: 'local', disk: '8G' })).said.includes('no snapshots')).toBe(version === 8);
  });
});

test('the newest drivers that the node sees become a second CD, which is not booted', async () => {
  const { create, sim, error } = await windowsLab();
  expect((await create()).said).toContain('no storage of oak has a virtio-win*.iso');
  for (const number of [96, 271, 262]) sim.addVolume({ volid: `local:iso/virtio-win-0.1.${number}.iso` });
  sim.addVolume({ volid: 'local:iso/virtio-win-0.1.285.iso', node: 'elm' });
  const { sent, said } = await create();
  expect(sent).toMatchObject({
    ide0: 'local:iso/virtio-win-0.1.271.iso,media=cdrom',
    ide2: `${INSTALLER},media=cdrom`,
    scsi0: expect.stringContaining(':64'),
    net0: expect.stringMatching(/^virtio,/),
    boot: 'order=scsi0;ide2',
  });
  expect(said).toContain('Load driver');
  const own = await create({ config: { sata3: 'local:iso/virtio-win-0.1.96.iso,media=cdrom' } });
  expect([own.sent.ide0, own.sent.sata0]).toEqual([undefined, undefined]);
  expect(await error('pve_create_guest', { ...WINDOWS, image: 'virtio-win-0.1.96.iso' })).toContain('VirtIO drivers');
});

test('a login that cannot press the key or see every storage is told so', async () => {
  const { sim, connect, clock, stage, writes } = await windowsLab();
  const privs = 'VM.Allocate VM.Audit VM.PowerMgmt'.split(' ');
  const areas = 'CPU Memory Disk Network HWType Options CDROM'.split(' ').map((area) => `VM.Config.${area}`);
  const storage = ['PVEDatastoreUser'];
  const acl = {
    '/vms': [...privs, ...areas],
    '/sdn': ['PVESDNUser'],
    '/storage/local': storage,
    '/storage/local-lvm': storage,
  };
  const { ok } = await connect({ env: tokenEnv(sim, acl) });
  const { vmid, warnings } = await ok('pve_create_guest', { ...WINDOWS, start: true });
  expect(warnings.join('\n')).toMatch(/could be listed.*Datastore\.Audit.*cannot press one.*VM\.Console/s);
  await clock.during(clock.sleep(10_000));
  expect([stage(vmid), writes(/sendkey/)]).toEqual(['nothing to boot', []]);
});

test('the key is planned, and pressed only for a Windows installer and empty disks', async () => {
  const { call, create, sim, writes } = await windowsLab();
  const { text } = await call('pve_create_guest', { ...WINDOWS, start: true, dry_run: true });
  expect(text).toContain('press the up arrow key');
  expect((await create()).said).toContain('only with start');
  sim.addVolume({ volid: 'local:import/data.qcow2' });
  await create({ start: true, config: { sata2: 'local-lvm:0,import-from=local:import/data.qcow2' } });
  await create({ start: true, os: 'linux', config: { bios: 'ovmf' } });
  expect(writes(/sendkey/)).toEqual([]);
});

test('os is read as people type it, and what contradicts it is refused', async () => {
  const { create, error } = await windowsLab();
  const typed = { 'Windows 11 Pro': 'win11', win11: 'win11', 'Windows Server 2025': 'win11', 'Ubuntu 24.04': 'l26' };
  for (const [os, ostype] of Object.entries(typed)) expect((await create({ os })).sent.ostype).toBe(ostype);
  expect((await create({ os: 'FreeBSD' })).sent).toMatchObject({ ostype: 'other', boot: 'order=ide0;ide2' });
  const older = await create({ os: 'windows-server', config: { ostype: 'win10' } });
  expect([older.sent.ostype, older.sent.bios, older.sent.boot]).toEqual(['win10', undefined, 'order=sata0;ide2']);
  expect((await create({ os: undefined })).said).toContain('looks like a Windows installer');
  expect((await create({ memory: '2G', disk: '32G' })).said).toContain('requires 4G of memory and a disk of 64G');
  const refused = (more: object) => error('pve_create_guest', { ...WINDOWS, ...more });
  expect(await refused({ os: 'Windows 10' })).toContain('config.ostype, such as win10');
  expect(await refused({ config: { ostype: 'l26' } })).toContain('disagree');
  expect(await refused({ type: 'container' })).toContain('only Linux');
});

test('a key press that gets lost is made up for by the next', async () => {
  const { ok, sim, stage } = await windowsLab();
  sim.fault({ path: /sendkey$/, skip: 4, effect: { status: 596, reason: 'Broken pipe' } });
  const { vmid, warnings } = await ok('pve_create_guest', { ...WINDOWS, start: true });
  expect(stage(vmid)).toBe('setup');
  expect(warnings.join('\n')).toContain('Look with pve_console');
});

test('a disk image gets a bus from which its system boots without drivers', async () => {
  const { create, sim } = await windowsLab();
  const [qcow2, vmdk] = ['local:import/desk.qcow2', 'local:import/desk.vmdk'];
  for (const volid of [qcow2, vmdk]) sim.addVolume({ volid, virtualSize: 8 * 2 ** 30 });
  sim.addVolume({ volid: 'local:iso/virtio-win.iso' });
  const { sent, said } = await create({ image: qcow2, disk: '20G' });
  expect(sent).toMatchObject({ net0: expect.stringMatching(/^e1000,/), ide0: 'local:iso/virtio-win.iso,media=cdrom' });
  expect(sim.guest(Number(sent.vmid)).config.sata0).toContain('size=20G');
  expect(said).toMatch(/SATA disk.*"scsihw".*"bios":"seabios"/);

  const bootDisk = async (more: object) => {
    const { sent } = await create({ image: qcow2, ...more });
    const key = String(sent.boot).replace('order=', '');
    expect(sent[key]).toContain('import-from=local:import/desk.');
    return key;
  };
  const ostype = (name: string) => ({ os: undefined, config: { ostype: name } });
  const cases: [object, string][] = [
    [{ os: 'windows-server', image: vmdk }, 'sata0'],
    [{ os: 'other' }, 'sata0'],
    [{ os: 'linux', image: vmdk }, 'scsi0'],
    [{ config: { scsihw: 'virtio-scsi-single' } }, 'scsi0'],
    [{ config: { sata0: 'ssd=1' } }, 'sata0'],
    [{ config: { sata0: 'local-lvm:4' } }, 'sata1'],
    [{ ...ostype('win10'), image: vmdk }, 'sata0'],
    [ostype('win10'), 'scsi0'],
    [ostype('wxp'), 'ide0'],
  ];
  for (const [more, key] of cases) expect(await bootDisk(more), JSON.stringify(more)).toBe(key);
});

test('a cancel ends the key presses, and names the VM that stays', async () => {
  const { ok, call, sim, clock, writes } = await windowsLab();
  const pressing = new Promise((before) => sim.fault({ path: /sendkey$/, skip: 1, before }));
  const { handle } = await ok('pve_create_guest', { ...WINDOWS, start: true, timeout: 0 });
  await clock.during(pressing);
  expect(await ok('pve_cancel', { handle })).toMatchObject({ cancelled: true });
  const pressed = writes(/sendkey/).length;
  await clock.during(clock.sleep(30_000));
  expect([pressed < 20, writes(/sendkey/).length, sim.guest(100).state]).toEqual([true, pressed, 'running']);
  expect((await call('pve_wait', { handle })).text).toMatch(/cancelled.*started win \(100\)/s);
});

test('after a crash no more keys are pressed, and the result says to look', { tags: 'slow' }, async () => {
  const { ok, sim, clock, stateDir, writes } = await windowsLab({ tls: true });
  for (const name of Object.keys(sim.timings)) Object.assign(sim.timings, { [name]: 0 });
  const first = await spawnServer(envFor(sim, stateDir));
  const pressing = new Promise((before) => sim.fault({ path: /sendkey$/, before, effect: 'stall-reply' }));
  const cut = first.ok('pve_create_guest', { ...WINDOWS, start: true }).catch(() => 'cut off');
  await clock.during(pressing);
  await first.kill();
  expect(await cut).toBe('cut off');
  const { vmid, state, warnings } = await ok('pve_create_guest', { ...WINDOWS, start: true });
  expect([vmid, state, writes(/sendkey/).length, writes(/\/qemu$/).length]).toEqual([100, 'running', 1, 1]);
  expect(warnings.join('\n')).toMatch(/the server stopped meanwhile.*pve_console/);
});
