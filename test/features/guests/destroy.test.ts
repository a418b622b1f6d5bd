import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const env = { PVE_CONFIRM: 'off' };

describe.each(VERSIONS)('pve_destroy on Proxmox VE %i', (version) => {
  test.each(['web-a', 'dns-a'])('stops and deletes %s', async (name) => {
    const { ok, error, sim, writes } = await startLab({ version, env });
    const { vmid, state } = await ok('pve_destroy', { vmid: name, stop: true });
    expect([state, sim.guests.has(vmid)]).toEqual(['destroyed', false]);
    expect(writes().map(({ method }) => method)).toEqual(['POST', 'DELETE']);
    expect(await error('pve_guest', { vmid: name })).toMatch(/^not_found:/);
  });

  test('purges an HA guest', async () => {
    const { ok, sim } = await startLab({ version, env });
    sim.guest(130).ha = true;
    await ok('pve_destroy', { vmid: 130, stop: true, purge: true });
    expect(sim.guests.has(130)).toBe(false);
  });
});

test.each([
  ['protection', { protection: 1 }, { stop: true }, /^conflict: web-a \(120\) has protection on/],
  ['a lock', { lock: 'backup' }, { stop: true }, /^conflict: .*locked \(backup\)/],
  ['running', {}, {}, /^conflict: .*is running.*stop: true/],
])('%s is refused before any write', async (_, config, args, message) => {
  const { error, sim, writes } = await startLab({ env });
  Object.assign(sim.guest(120).config, config);
  expect(await error('pve_destroy', { vmid: 120, ...args })).toMatch(message);
  expect(writes()).toEqual([]);
});

test('does not stop a guest that it could not delete', async () => {
  const { error, sim, connect, writes } = await startLab({ env });
  sim.guest(130).ha = true;
  sim.node('oak').replication.push({ guest: 120, target: 'elm', fail_count: 0 });
  expect(await error('pve_destroy', { vmid: 130, stop: true })).toMatch(/^conflict: .*HA.*purge/);
  expect(await error('pve_destroy', { vmid: 120, stop: true })).toMatch(/^conflict: .*replication.*purge/);
  const operator = await connect({ env: tokenEnv(sim, { '/vms': ['PVEVMUser'] }) });
  expect(await operator.error('pve_destroy', { vmid: 210, stop: true })).toMatch(/^forbidden: .*VM\.Allocate/);
  expect(writes()).toEqual([]);
});

test('a lost reply is traced, and an empty success is not believed', { tags: 'slow' }, async () => {
  const { ok, error, sim, writes } = await startLab({ env });
  sim.fault({ method: 'DELETE', path: /9100$/, effect: 'drop-reply' });
  expect(await ok('pve_destroy', { vmid: 9100 })).toMatchObject({ status: 'done' });
  expect(writes()).toHaveLength(1);
  sim.taskFault({ type: 'qmdestroy', noEffect: true });
  expect(await error('pve_destroy', { vmid: 9000 })).toMatch(/^failed: .*still exists/);
});

test('a guest that takes the id between the stop and the deletion survives', async () => {
  const { error, sim } = await startLab({ env });
  const replace = () => {
    sim.removeGuest(210);
    sim.addGuest({ vmid: 210, name: 'dns-a', node: 'elm', kind: 'lxc' });
  };
  sim.fault({ path: /elm\/tasks$/, skip: 1, before: replace });
  expect(await error('pve_destroy', { vmid: 210, stop: true })).toMatch(/^conflict: guest 210 cannot be confirmed/);
  expect(sim.guests.has(210)).toBe(true);
});

test.each([
  ['pve_destroy', {}],
  ['pve_configure', { unset: ['unused0'] }],
])('%s does not free a disk that another guest has attached', async (tool, args) => {
  const { ok, error, sim, writes } = await startLab({ env });
  sim.addGuest({ vmid: 300, name: 'old', node: 'oak', config: { unused0: 'local-lvm:vm-300-disk-5' } });
  sim.guest(120).config.scsi1 = 'local-lvm:vm-300-disk-5,size=1G';
  expect(await error(tool, { vmid: 300, ...args })).toMatch(/^conflict: .*which guest 120 has as scsi1/);
  expect(writes()).toEqual([]);
  // On another node, the same name on local storage is another volume.
  sim.guest(120).node = 'elm';
  await ok(tool, { vmid: 300, ...args });
});
