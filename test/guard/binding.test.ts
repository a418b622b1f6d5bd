// @module-tag slow
import type { ElicitResult } from '@modelcontextprotocol/client';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { powerOne } from '../../src/features/guests/power/power.ts';
import type { Simulator } from '../../src/sim/index.ts';
import { type Lab, startLab } from '../support/lab.ts';

const YES: ElicitResult = { action: 'accept', content: { confirm: true } };

function remakeSnapshot(sim: Simulator, vmid: number) {
  const guest = sim.guest(vmid);
  guest.snapshots.length = 0;
  delete guest.config.parent;
  sim.addSnapshot(vmid, 'base');
}

function prepare({ sim }: Lab) {
  sim.guest(120).state = 'stopped';
  sim.guest(120).config.unused0 = 'local-lvm:vm-120-disk-7';
  sim.addVolume({ volid: 'local-lvm:vm-120-disk-7' });
  sim.addVolume({ volid: 'local-lvm:vm-999-disk-0' });
  for (const vmid of [120, 210]) sim.addSnapshot(vmid, 'base');
  for (const daysAgo of [2, 3]) sim.addBackup({ vmid: 120, storage: 'nas', daysAgo });
  sim.storage('nas').retention = 'keep-last=3';
}

const newBackup = (sim: Simulator) => void sim.addBackup({ vmid: 120, storage: 'nas' });
const lowerRetention = (sim: Simulator) => void (sim.storage('nas').retention = 'keep-last=1');
const addDisk = (sim: Simulator) => void (sim.guest(120).config.scsi1 = 'local-lvm:vm-120-disk-1,size=5G');
const PRUNE = { method: 'POST', path: '/nodes/oak/vzdump', params: { vmid: '120', storage: 'nas' } };

const CHANGES: [change: string, tool: string, args: Record<string, unknown>, make: (sim: Simulator) => void][] = [
  ['a newer backup', 'pve_restore', { vmid: 120, overwrite: true }, newBackup],
  ['a new snapshot', 'pve_restore', { vmid: 120, overwrite: true }, (sim) => sim.addSnapshot(120, 'later')],
  ['a lower retention', 'pve_backup', { vmid: 120, prune: true }, lowerRetention],
  ['one more backup', 'pve_backup', { vmid: 120, prune: true }, newBackup],
  ['a lower retention', 'pve_api', PRUNE, lowerRetention],
  [
    'a remade snapshot',
    'pve_snapshot',
    { vmid: 120, action: 'delete', name: 'base' },
    (sim) => remakeSnapshot(sim, 120),
  ],
  [
    'a remade snapshot',
    'pve_snapshot',
    { vmid: 210, action: 'rollback', name: 'base' },
    (sim) => remakeSnapshot(sim, 210),
  ],
  [
    'a remade snapshot',
    'pve_api',
    { method: 'DELETE', path: '/nodes/oak/qemu/120/snapshot/base' },
    (sim) => remakeSnapshot(sim, 120),
  ],
  ['a new name', 'pve_destroy', { vmid: 210, stop: true }, (sim) => (sim.guest(210).config.hostname = 'precious')],
  [
    'a larger disk',
    'pve_destroy',
    { vmid: 120 },
    (sim) => (sim.guest(120).config.scsi0 = 'local-lvm:vm-120-disk-0,size=500G'),
  ],
  ['a new disk', 'pve_destroy', { vmid: 120 }, addDisk],
  ['the loss of its backups', 'pve_destroy', { vmid: 120 }, (sim) => sim.storage('nas').files.splice(0)],
  [
    'another disk under the key',
    'pve_configure',
    { vmid: 120, unset: ['unused0'] },
    (sim) => (sim.guest(120).config.unused0 = 'local-lvm:vm-120-disk-8'),
  ],
  [
    'a remade volume',
    'pve_api',
    { method: 'DELETE', path: '/nodes/oak/storage/local-lvm/content/vm-999-disk-0' },
    (sim) => {
      const { files } = sim.storage('local-lvm');
      files.splice(
        files.findIndex(({ name }) => name === 'vm-999-disk-0'),
        1,
      );
      sim.addVolume({ volid: 'local-lvm:vm-999-disk-0' });
    },
  ],
];

describe.each(CHANGES)('%s between the question and the yes of %s %j', (_, tool, args, change) => {
  test('gives a new question, whose own token works', async () => {
    const lab = await startLab();
    prepare(lab);
    const { confirm } = await lab.ok(tool, args);
    await lab.clock.pass(5000);
    change(lab.sim);
    await lab.clock.pass(5000);
    const second = await lab.ok(tool, { ...args, confirm });
    expect(second).toMatchObject({ status: 'needs_confirmation' });
    expect(second.warnings).toContainEqual(expect.stringMatching(/plan has changed/));
    expect(await lab.error(tool, { ...args, confirm })).toMatch(/^denied: .*already been used/);
    expect(lab.writes()).toEqual([]);
    expect(await lab.ok(tool, { ...args, confirm: second.confirm })).toMatchObject({ status: 'done' });
  });

  test.each(['legacy', 'modern'] as const)('asks the person again (%s)', async (era) => {
    let asked = 0;
    const lab = await startLab({
      era,
      person: async () => {
        if (++asked > 1) return { action: 'decline' };
        await lab.clock.pass(5000);
        change(lab.sim);
        return YES;
      },
    });
    prepare(lab);
    expect(await lab.error(tool, args)).toMatch(/^denied: the person did not confirm/);
    expect([asked, lab.writes()]).toEqual([2, []]);
  });
});

test('the passing of time is no change of the plan', async () => {
  const { ok, sim, clock } = await startLab();
  sim.addSnapshot(120, 'base');
  const args = { vmid: 120, action: 'rollback', name: 'base' };
  const { confirm } = await ok('pve_snapshot', args);
  await clock.pass(9 * 60_000);
  expect(await ok('pve_snapshot', { ...args, confirm })).toMatchObject({ status: 'done' });
});

test('a no holds although the fresh plan needs no confirmation', async () => {
  const lab = await startLab({
    era: 'modern',
    person: () => (lab.sim.removeGuest(120), { action: 'decline' }),
  });
  lab.sim.guest(120).state = 'stopped';
  expect(await lab.error('pve_restore', { vmid: 120, overwrite: true })).toMatch(/^denied: the person did not/);
  expect(lab.writes()).toEqual([]);
});

test('a snapshot that is remade while an earlier step runs is kept', async () => {
  const { confirmed, sim, clock } = await startLab();
  for (const name of ['first', 'base']) sim.addSnapshot(120, name);
  await clock.pass(5000);
  const remake = () => {
    sim.guest(120).snapshots.pop();
    sim.addSnapshot(120, 'base');
  };
  sim.fault({ method: 'DELETE', path: /snapshot\/first$/, before: remake });
  const { text } = await confirmed('pve_snapshot', { vmid: 120, action: 'delete', name: 'first,base' });
  expect(text).toMatch(/^conflict: .*snapshot base of guest 120.*already done: deleted snapshot first/s);
  expect(sim.guest(120).snapshots).toMatchObject([{ name: 'base' }]);
});

test('a drain keeps the targets that it showed while they still fit', { tags: 'slow' }, async () => {
  const { ok, sim, clock } = await startLab();
  for (let vmid = 301; vmid <= 311; vmid++) sim.addGuest({ vmid, name: `c-${vmid}`, node: 'ash', storage: 'ceph' });
  const { plan, confirm } = await ok('pve_drain', { node: 'ash' });
  const shown = Object.fromEntries(plan.map(({ vmid, after }: { vmid: number; after: string }) => [vmid, after]));
  sim.node(shown[301]).memoryUsed += 2 ** 35;
  await clock.pass(15_000);
  expect((await ok('pve_drain', { node: 'ash', dry_run: true })).plan).not.toEqual(plan);
  expect(await ok('pve_drain', { node: 'ash', confirm, timeout: 600 })).toMatchObject({ status: 'done' });
  expect(Object.keys(shown).map((vmid) => sim.guest(Number(vmid)).node)).toEqual(Object.values(shown));
});

test.each([
  ['DELETE', '/nodes/oak/qemu/120', {}],
  ['DELETE', '/nodes/oak/qemu/120/snapshot/base', {}],
  ['POST', '/nodes/oak/qemu/120/status/reset', {}],
  ['PUT', '/nodes/oak/qemu/120/config', { cores: 1 }],
  ['POST', '/nodes/ash/qemu/130/status/stop', {}],
] as const)(
  'an apply that sends an unplanned %s %s is refused, also in a confirmed job',
  async (method, path, params) => {
    const { confirmed, sim, writes } = await startLab({ extraGuests: 11 });
    for (const guest of sim.guests.values()) if (guest.vmid >= 10_000) guest.state = 'running';
    sim.addSnapshot(120, 'base');
    const planted = vi.spyOn(powerOne, 'apply').mockImplementation(async (guest, _work, job) => {
      await job.api.send({ method, path, params });
      return guest;
    });
    onTestFinished(() => planted.mockRestore());
    const { text } = await confirmed('pve_power', { vmid: 'vmid:120,10000-10010', action: 'stop' });
    expect(text).toMatch(/^denied: .*not what the plan showed/s);
    expect(writes()).toEqual([]);
  },
);
