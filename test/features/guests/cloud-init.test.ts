// @module-tag slow
import { describe, expect, test } from 'vitest';
import { cloudInitRows } from '../../../src/sim/model/cloud-init.ts';
import { changeConfig } from '../../../src/sim/model/config-change.ts';
import { startLab, VERSIONS } from '../../support/lab.ts';

const TOOL = 'pve_configure';
const DRIVE = { ide2: 'local-lvm:vm-300-cloudinit,media=cdrom' };
const SETTINGS = { ipconfig0: 'ip=dhcp', ciuser: 'old', cipassword: 'old-secret' };

async function running(config: Record<string, string>, options = {}) {
  const lab = await startLab(options);
  for (const file of ['u', 'n', 'v']) lab.sim.addVolume({ volid: `local:snippets/${file}.yml` });
  lab.sim.addGuest({ vmid: 300, name: 'mine', node: 'oak', config });
  await lab.ok('pve_power', { vmid: '300', action: 'start' });
  await lab.clock.during(lab.clock.sleep(5000));
  const pending = async () => Object.keys((await lab.ok('pve_guest', { vmid: '300' })).pending);
  return { ...lab, pending };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test.each([
    ['ipconfig0', { set: { ipconfig0: 'ip=192.0.2.77/24' } }],
    ['ciuser', { set: { ciuser: 'new' } }],
    ['cipassword', { set: { cipassword: 'new-secret' } }],
    ['nameserver', { set: { nameserver: '192.0.2.1' } }],
    ['name', { set: { name: 'new' } }],
    ['ipconfig0', { unset: ['ipconfig0'] }],
    ['cipassword', { unset: ['cipassword'] }],
  ])('%s is pending after %j, until the next start', async (key, args) => {
    const { ok, call, pending } = await running({ ...DRIVE, ...SETTINGS }, { version });
    expect((await ok(TOOL, { vmid: '300', ...args })).pending).toEqual([key]);
    expect(await pending()).toEqual([key]);
    expect((await call('pve_guest', { vmid: '300' })).text).not.toContain('-secret');
    await ok('pve_power', { vmid: '300', action: 'reboot' });
    expect(await pending()).toEqual([]);
  });
});

test('Proxmox lists no changed ipconfig or name, and masks both passwords', async () => {
  const { ok, sim } = await running({ ...DRIVE, ...SETTINGS });
  await ok(TOOL, {
    vmid: '300',
    set: { ipconfig0: 'ip6=auto', name: 'new', cipassword: 'x', nameserver: '192.0.2.1' },
  });
  expect(cloudInitRows(sim.guest(300))).toEqual([
    { key: 'cipassword', value: '**********', pending: '**********' },
    { key: 'ciuser', value: 'old' },
    { key: 'nameserver', pending: '192.0.2.1' },
  ]);
  expect(sim.guest(300).pending).toEqual({});
});

test('a change through pve_api, or by someone else, is pending too', async () => {
  const { confirmed, sim, pending } = await running({ ...DRIVE, ...SETTINGS });
  const params = { ipconfig0: 'ip=192.0.2.77/24' };
  await confirmed('pve_api', { method: 'PUT', path: '/nodes/oak/qemu/300/config', params });
  changeConfig(sim.guest(300), 'ciuser', 'theirs');
  expect((await pending()).sort()).toEqual(['ciuser', 'ipconfig0']);
});

test('an undo before the next start leaves nothing pending, and one after it is pending', async () => {
  const { ok, call, clock, pending } = await running({ ...DRIVE, ...SETTINGS });
  const args = { vmid: '300', set: { ipconfig0: 'ip=192.0.2.77/24' } };
  await ok('pve_undo', { change: (await ok(TOOL, args)).change });
  expect(await pending()).toEqual([]);
  const { change } = await ok(TOOL, args);
  await ok('pve_power', { vmid: '300', action: 'reboot' });
  await clock.during(clock.sleep(5000));
  const { data, text } = await call('pve_undo', { change });
  expect(data.results).toMatchObject([{ pending: ['ipconfig0'] }]);
  expect(text).toContain('pending until a reboot: ipconfig0');
});

test("a running container's new hostname is pending", async () => {
  const { ok, sim } = await startLab();
  sim.addGuest({ vmid: 300, name: 'mine', node: 'oak', kind: 'lxc', state: 'running' });
  expect((await ok(TOOL, { vmid: '300', set: { name: 'new' } })).pending).toEqual(['hostname']);
});

test('nothing is pending in a stopped VM', async () => {
  const { ok } = await startLab();
  expect((await ok(TOOL, { vmid: '9000', set: { ciuser: 'ops' } })).pending).toEqual([]);
});

test.each([
  [{}, { ciuser: 'ops' }, /ciuser has no effect.*no cloud-init drive/],
  [{ ...DRIVE, cicustom: 'user=local:snippets/u.yml' }, { ciuser: 'ops' }, /ciuser has no effect.*snippets\/u\.yml/],
  [
    { ...DRIVE, cicustom: 'network=local:snippets/n.yml' },
    { ipconfig0: 'ip=dhcp' },
    /ipconfig0 has no effect.*cicustom/,
  ],
  [DRIVE, { ipconfig3: 'ip=dhcp' }, /ipconfig3 has no effect.*no net3/],
])('with %j, %j is said to have no effect', async (config, set, why) => {
  const { ok } = await running(config);
  expect(await ok(TOOL, { vmid: '300', set })).toMatchObject({ pending: [], warnings: [expect.stringMatching(why)] });
});

test('a snippet for another part overrides nothing', async () => {
  const { ok } = await running({ ...DRIVE, cicustom: 'vendor=local:snippets/v.yml' });
  const { pending, warnings } = await ok(TOOL, { vmid: '300', set: { ciuser: 'ops' } });
  expect([pending, warnings]).toEqual([['ciuser'], undefined]);
});

test('a new VM is told of a setting without effect', async () => {
  const { ok } = await startLab();
  const { warnings } = await ok('pve_create_guest', { type: 'vm', name: 'bare', config: { ciuser: 'ops' } });
  expect(warnings).toContainEqual(expect.stringMatching(/ciuser has no effect in bare/));
});
