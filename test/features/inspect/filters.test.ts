import { expect, test } from 'vitest';
import { formatTime } from '../../../src/core/units.ts';
import { startLab } from '../../support/lab.ts';

test('natural filters give the rows of their exact forms', async () => {
  const { ok, call, sim, clock } = await startLab();
  sim.addVolume({ volid: 'local-lvm:vm-999-disk-0' });
  sim.guest(120).config.onboot = 1;
  sim.taskFault({ type: 'vzdump', error: 'job errors' });
  await call('pve_backup', { vmid: 120 });
  const day = formatTime(clock.now()).slice(0, 10);
  for (const [kind, natural, exact, fields] of [
    ['tasks', 'result=error', 'result=failed'],
    ['tasks', 'type=backup', 'type=vzdump'],
    ['tasks', `time=${day}`, `time=${day}T*`],
    ['tasks', `time<=${day}`, 'time=*'],
    ['disks', 'orphan=1', 'orphan=true'],
    ['disks', 'orphan=yes', 'orphan=true'],
    ['guests', 'type=lxc', 'type=container'],
    ['guests', 'type!=QEMU', 'type=container'],
    ['guests', 'template=false', 'vmid<9000'],
    ['guests', 'onboot=true', 'onboot=1', ['onboot']],
    ['guests', 'onboot=0', 'onboot!=1', ['onboot']],
    ['backups', 'protected=false', 'protected!=true'],
    ['storages', 'shared=no', 'shared!=true'],
  ] as const) {
    const { items } = await ok('pve_list', { kind, where: exact, fields });
    expect(items.length, exact).toBeGreaterThan(0);
    expect((await ok('pve_list', { kind, where: natural, fields })).items, natural).toEqual(items);
  }
  expect((await ok('pve_list', { kind: 'tasks', where: 'time=2020-01-01' })).total).toBe(0);
});

test('an amount in the wrong unit is refused', async () => {
  const { ok, error } = await startLab();
  expect(await error('pve_list', { where: 'mem>80%' })).toMatch(/^invalid_input: .*in bytes.*mem>10G/);
  expect(await error('pve_list', { kind: 'nodes', where: 'mem>80' })).toContain('in bytes');
  expect(await error('pve_list', { kind: 'storages', where: 'used>85%' })).toContain('usage>85');
  expect((await ok('pve_list', { kind: 'storages', where: 'usage<100% total>0' })).total).toBeGreaterThan(0);
});

test.each([
  [{ where: 'state=runing' }, /state has .*stopped.*Did you mean "?running/],
  [{ select: 'ha:error' }, /ha:error matches none.*none/],
  [{ select: 'node:okk' }, /node:okk matches none.*Did you mean "?oak/],
  [{ select: 'storage:cef' }, /Did you mean "?ceph/],
  [{ select: 'tag:prdo' }, /Did you mean "?prod/],
  [{ select: 'pool:nowhere' }, /pool:nowhere matches none/],
])('%o names the values in use', async (args, warning) => {
  const { ok } = await startLab();
  expect(await ok('pve_list', args)).toMatchObject({ total: 0, warnings: [expect.stringMatching(warning)] });
});

test('values that exist but never together get no hint, and a change gets the hint too', async () => {
  const { ok, error } = await startLab();
  expect((await ok('pve_list', { select: 'node:elm name:web-a' })).warnings).toBeUndefined();
  expect(await error('pve_power', { vmid: 'tag:prdo', action: 'start' })).toMatch(/Did you mean "?prod/);
});

test('a guest on a dead node that a selector may match is skipped, and its flags are unknown', async () => {
  const { ok, sim, clock, writes } = await startLab();
  sim.setNodeOnline('ash', false);
  await clock.during(clock.sleep(600_000));
  const args = { vmid: 'name:*-a', action: 'create', name: 'pre' };
  const { status, counts, results } = await ok('pve_snapshot', args);
  expect({ status, counts }).toEqual({ status: 'partial', counts: { done: 2, failed: 0, skipped: 1 } });
  expect(results[0]).toMatchObject({ vmid: 130, status: 'skipped', error: expect.stringContaining('ash is offline') });
  expect(writes(/130/)).toEqual([]);
  expect((await ok('pve_list', { where: 'template=false node=ash' })).total).toBe(0);
});
