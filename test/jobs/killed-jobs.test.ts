// @module-tag slow
import { expect, test } from 'vitest';
import type { Simulator } from '../../src/sim/index.ts';
import { spawnServer } from '../support/binary.ts';
import { checkedSimulator, envFor, scratchFolder } from '../support/lab.ts';
import { READINESS_REQUESTS, STEP_REQUESTS } from '../support/provision-steps.ts';

async function quickCluster() {
  const sim = await checkedSimulator();
  Object.assign(
    sim.timings,
    Object.fromEntries(Object.entries(sim.timings).map(([name, ms]) => [name, Math.min(ms, 50)])),
  );
  return sim;
}

/** Kills the server while Proxmox acts on a request, then repeats the call in a new process. */
async function repeatAfterKill(
  sim: Simulator,
  tool: string,
  args: object,
  request: { method: string; path: RegExp; skip?: number },
) {
  const env = { ...envFor(sim, scratchFolder()), PVE_CONFIRM: 'off' };
  const first = await spawnServer(env);
  const arrived = new Promise((before) => sim.fault({ ...request, before, effect: 'stall-reply' }));
  const call = first.ok(tool, { ...args }).catch(() => 'cut off');
  await arrived;
  await first.kill();
  expect(await call).toBe('cut off');
  const { ok } = await spawnServer(env);
  let result = await ok(tool, { ...args });
  while (result.status === 'running') result = await ok('pve_wait', { handle: result.handle });
  return result;
}

const writesTo = ({ requests }: Simulator) =>
  requests
    .filter(({ method, path }) => method !== 'GET' && !path.includes('/agent/'))
    .map(({ path }) => path.split('/').slice(-2).join('/'));

const WEB = { from: 'tpl-deb', name: 'web-b', node: 'elm', tags: ['x'], cores: 4, disk: '+5G', run: 'echo once' };

test.each([...STEP_REQUESTS, ...READINESS_REQUESTS])(
  'provision killed at %s %s (%i) finishes without a twin',
  async (method, path, skip) => {
    const sim = await quickCluster();
    const before = sim.state().guests;

    expect(await repeatAfterKill(sim, 'pve_provision', WEB, { method, path, skip })).toMatchObject({ status: 'done' });
    const { 100: made, ...others } = sim.state().guests;
    expect(others).toEqual(before);
    expect(made).toMatchObject({
      node: 'elm',
      state: 'running',
      config: { cores: '4', scsi0: expect.stringMatching(/size=25G/) },
    });
    expect(writesTo(sim)).toHaveLength(6);
    expect(sim.guest(100).executed.filter(({ argv }) => argv.includes('echo once'))).toHaveLength(1);
  },
);

test('provision killed while sending its script reports the guest, and does not send it again', async () => {
  const sim = await quickCluster();
  await expect(
    repeatAfterKill(sim, 'pve_provision', WEB, { method: 'POST', path: /agent\/exec$/, skip: 1 }),
  ).rejects.toThrow(/outcome_unknown.*web-b \(100\) is left on elm/);
  expect(sim.guest(100).executed.filter(({ argv }) => argv.includes('echo once'))).toHaveLength(1);
  expect(sim.guests.has(101)).toBe(false);
});

const DRAIN_STEPS = ['130/migrate', 'ash/status'];

test.each(DRAIN_STEPS)('drain killed at %s finishes, and sends each write once', async (step) => {
  const sim = await quickCluster();

  const request = { method: 'POST', path: new RegExp(`/${step}$`) };
  const result = await repeatAfterKill(sim, 'pve_drain', { node: 'ash', reboot: true }, request);
  expect(result).toMatchObject({ status: 'done', empty: true, rebooted: true });
  expect([...sim.guests.values()].filter(({ node }) => node === 'ash')).toEqual([]);
  expect(writesTo(sim).sort()).toEqual(DRAIN_STEPS);
});
