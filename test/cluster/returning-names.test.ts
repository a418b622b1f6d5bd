// @module-tag slow
import { expect, test } from 'vitest';
import { startLab } from '../support/lab.ts';

test.each([
  [120, 'web-a'],
  [210, 'dns-a'],
])('a restore over guest %i does not bring back a name that is now in use', async (vmid, name) => {
  const { ok, confirmed, sim, writes } = await startLab();
  sim.addBackup({ vmid, storage: 'nas' });
  await ok('pve_power', { vmid, action: 'stop' });
  await ok('pve_configure', { vmid, set: { name: 'retired' } });
  await ok('pve_clone', { vmid: 'tpl-deb', name });
  const sent = writes().length;
  expect((await confirmed('pve_restore', { vmid, overwrite: true })).text).toMatch(
    /^conflict: .*in use by guest 100.*Give name/,
  );
  expect(writes()).toHaveLength(sent);
  const { data } = await confirmed('pve_restore', { vmid, overwrite: true, name: 'retired' });
  expect(data).toMatchObject({ status: 'done', vmid, name: 'retired' });
});

test.each([
  [120, 'web-a'],
  [210, 'dns-a'],
])('a rollback of guest %i does not bring back a name that is now in use', async (vmid, name) => {
  const { ok, error, writes } = await startLab();
  await ok('pve_snapshot', { vmid, action: 'create', name: 'old' });
  await ok('pve_configure', { vmid, set: { name: 'retired' } });
  await ok('pve_clone', { vmid: 'tpl-deb', name });
  expect(await error('pve_snapshot', { vmid, action: 'rollback', name: 'old' })).toMatch(/^conflict: .*first rename/);
  expect(writes(/rollback$/)).toEqual([]);
});

test('a restore of a deleted guest under its old id is refused in the plan if its name is in use', async () => {
  const { ok, error, sim } = await startLab();
  sim.addBackup({ vmid: 120, storage: 'nas' });
  sim.removeGuest(120);
  await ok('pve_clone', { vmid: 'tpl-deb', name: 'web-a' });
  expect(await error('pve_restore', { vmid: 120, overwrite: true, dry_run: true })).toMatch(
    /^conflict: the name web-a is in use/,
  );
});
