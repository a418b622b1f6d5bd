import { expect, test } from 'vitest';
import { offerUpdate } from '../../src/sim/model/packages.ts';
import { startLab } from '../support/lab.ts';

const CALL = { node: 'oak', upgrade: true, reboot: 'never', timeout: 3600 };

async function start() {
  const lab = await startLab({ estate: 'homelab', ssh: true });
  const oak = lab.sim.node('oak');
  offerUpdate(oak, 'pve-container', '9.9.9');
  return {
    ...lab,
    apt: lab.sim.ssh.apt('oak'),
    upgrade: () => lab.confirmed('pve_maintain', CALL),
    isInstalled: () => oak.apt.installed['pve-container'] === '9.9.9',
  };
}

test.each(['unreachable', 'drop-request', 'drop-reply'] as const)('after %s, one upgrade runs', async (effect) => {
  const { sim, apt, upgrade, isInstalled } = await start();
  sim.ssh.fault({ name: 'start-upgrade', effect, times: 2 });
  expect((await upgrade()).data).toMatchObject({ status: 'done' });
  expect([apt.runs.length, isInstalled()]).toEqual([1, true]);
});

test('a start whose reply is lost is of unknown outcome, even if the later tries never connect', async () => {
  const { sim, upgrade } = await start();
  sim.ssh.fault({ name: 'start-upgrade', effect: 'drop-reply' });
  sim.ssh.fault({ name: 'start-upgrade', effect: 'unreachable', times: 2 });
  expect((await upgrade()).text).toMatch(/^outcome_unknown: .*may have taken effect/s);
});

test('it is followed while the upgrade restarts sshd and the cluster filesystem', async () => {
  const { sim, upgrade, isInstalled } = await start();
  const reason = 'ipcc_send_rec[1] failed: Connection refused';
  const before = () => sim.fault({ path: /^\/cluster\/status$/, effect: { status: 500, reason } });
  sim.ssh.fault({ name: 'upgrade-status', effect: 'drop-reply', before });
  sim.ssh.fault({ name: 'upgrade-status', effect: 'unreachable', times: 5 });
  expect((await upgrade()).data).toMatchObject({ status: 'done' });
  expect(isInstalled()).toBe(true);
});

test('a node that stays silent leaves the upgrade open', async () => {
  const { sim, upgrade } = await start();
  sim.ssh.fault({ name: 'upgrade-status', effect: 'unreachable', times: Infinity });
  expect((await upgrade()).text).toMatch(/^unreachable: .*may still be running/s);
});

test('a lock that is never freed is named, and nothing is installed', async () => {
  const { apt, upgrade, isInstalled } = await start();
  apt.lockedBy = 'process 812 (aptitude)';
  expect((await upgrade()).text).toMatch(/^conflict: .*process 812 \(aptitude\) still holds dpkg's lock/s);
  expect(isInstalled()).toBe(false);
});

test('an upgrade that a reboot cut short is a failure, with the remedy', async () => {
  const { sim, clock, upgrade } = await start();
  sim.ssh.fault({ name: 'upgrade-status', before: () => (sim.node('oak').bootedAt = clock.now()) });
  expect((await upgrade()).text).toMatch(/^failed: .*cut short.*dpkg --configure -a/s);
});
