// @module-tag slow
import { expect, test } from 'vitest';
import { startLab } from '../../support/lab.ts';
import { busyLab, placesOf, rebootsOf, TIMEOUT } from './maintain-lab.ts';

const CALL = { node: 'ash', reboot: 'always', stay: 'gpu', timeout: TIMEOUT };
const HOME = { node: 'all', upgrade: false, reboot: 'always', timeout: TIMEOUT };
const DAY_MS = 86_400_000;

/** The homelab after a reboot that took the server down too. gaming (105) lacks onboot. */
async function rebootedHomelab() {
  const lab = await startLab({ estate: 'homelab', env: { PVE_CONFIRM: 'off' } });
  lab.sim.timings.nodeReboot = 8000;
  const sent = new Promise((before) => lab.sim.fault({ method: 'POST', path: /oak\/status$/, before }));
  await lab.ok('pve_maintain', { ...HOME, timeout: 0 });
  await lab.clock.during(sent);
  await lab.stop();
  await lab.clock.pass(600_000);
  return { ...lab, ...(await lab.connect()) };
}

test('a guest that has run since the reboot, and was then stopped, stays stopped', async () => {
  const lab = await rebootedHomelab();
  await lab.ok('pve_power', { vmid: 103, action: 'shutdown', timeout: TIMEOUT });
  const { nodes, warnings } = await lab.ok('pve_maintain', HOME);
  expect([placesOf(lab)[103], placesOf(lab)[105], rebootsOf(lab)]).toEqual(['oak stopped', 'oak running', ['oak']]);
  expect(nodes).toMatchObject([{ restarted: [105] }]);
  expect(warnings.join()).toContain('jellyfin (103) is left stopped');
});

test('a reboot that was never seen to end counts for three days, and its guests are still started', async () => {
  const lab = await rebootedHomelab();
  await lab.clock.pass(4 * DAY_MS);
  await lab.ok('pve_maintain', HOME);
  expect([rebootsOf(lab), placesOf(lab)[105]]).toEqual([['oak', 'oak'], 'oak running']);
});

test('a guest that someone has moved on since the failure is left there', async () => {
  const lab = await busyLab();
  lab.sim.fault({ method: 'POST', path: /ash\/status$/, effect: { status: 500, reason: 'planted fault' } });
  expect(await lab.error('pve_maintain', CALL)).toContain('ct (131) is on elm');
  await lab.ok('pve_migrate', { vmid: 131, target: 'oak', timeout: TIMEOUT });
  const { warnings } = await lab.ok('pve_maintain', CALL);
  expect(placesOf(lab)).toEqual({ ...lab.before, 131: 'oak running' });
  expect(warnings.join()).toContain('ct (131) is left on oak');
});

test('a node that never came back, and has been removed from the cluster, holds up no later run', async () => {
  const lab = await busyLab();
  lab.sim.timings.nodeReboot = 9 * DAY_MS;
  expect(await lab.error('pve_maintain', CALL)).toContain('has not rejoined');
  for (const vmid of [132, 134]) lab.sim.removeGuest(vmid);
  lab.sim.nodes.delete('ash');
  const { status, warnings } = await lab.ok('pve_maintain', { node: 'all', reboot: 'never', timeout: TIMEOUT });
  expect([status, warnings]).toEqual(['done', undefined]);
});
