import { expect, test } from 'vitest';
import { startLab } from '../../support/lab.ts';
import { allStored } from '../../support/state-files.ts';

const setting = (params: object) => ({ method: 'PUT', path: '/nodes/oak/qemu/120/config', params });

test('pve_api gives no guest a name in use', async () => {
  const { error, ok, writes } = await startLab();
  expect(await error('pve_api', setting({ name: 'DB-a' }))).toMatch(/^conflict: the name DB-a is in use by guest 130/);
  expect(writes()).toEqual([]);
  expect(await ok('pve_api', setting({ name: 'web-a' }))).toMatchObject({ status: 'done' });
});

test('pve_api says that a cloud-init setting waits for a start', async () => {
  const { ok } = await startLab();
  expect((await ok('pve_api', setting({ ciuser: 'ops' }))).warnings).toEqual([
    expect.stringMatching(/ciuser only when/),
  ]);
});

test('pruning through pve_api names the retention and the backups', async () => {
  const { ok, sim } = await startLab();
  sim.storage('nas').retention = 'keep-last=1';
  const { plan } = await ok('pve_api', {
    method: 'POST',
    path: '/nodes/oak/vzdump',
    params: { vmid: '120', storage: 'nas' },
  });
  expect(plan[0].at_stake).toMatch(
    /keep-last=1 of nas decides which of 3 unprotected backups stay: vzdump-qemu-120-2026_05_29/,
  );
});

test("a node's reboot through pve_api asks with what quorum and Ceph have against it", async () => {
  const { ok, sim } = await startLab();
  sim.setNodeOnline('elm', false);
  sim.cephChecks.OSD_DOWN = { severity: 'HEALTH_WARN', message: '1 osds down' };
  const { warnings } = await ok('pve_api', {
    method: 'POST',
    path: '/nodes/ash/status',
    params: { command: 'reboot' },
  });
  expect(warnings).toEqual([expect.stringMatching(/would lose quorum/), expect.stringMatching(/OSD_DOWN/)]);
});

test('timeout bounds a read through pve_api', async () => {
  const { error, ok, sim, clock } = await startLab();
  await ok('pve_api', { path: '/version' });
  sim.fault({ path: /^\/nodes\/ash\//, effect: 'stall', times: Infinity });
  const began = clock.now();
  expect(await error('pve_api', { path: '/nodes/ash/status', timeout: 1 })).toMatch(/^unreachable: .*longer timeout/);
  expect(clock.now() - began).toBe(1000);
});

test("a secret on a later line of a backup's notes is neither stored nor logged", async () => {
  const { ok, stateDir, echoed } = await startLab();
  await ok('pve_backup', { vmid: 120, notes: 'db\npass: s3cr3t-one\nToken: s3cr3t-two' });
  expect(allStored(stateDir) + echoed.join()).not.toContain('s3cr3t');
});
