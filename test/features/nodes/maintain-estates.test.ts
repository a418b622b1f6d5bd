// @module-tag slow
import { expect, test } from 'vitest';
import { startLab, VERSIONS } from '../../support/lab.ts';
import { hasNoout, inMaintenance, placesOf, rebootsOf, TIMEOUT, watch } from './maintain-lab.ts';

async function askingLab(options: Parameters<typeof startLab>[0]) {
  const questions: string[] = [];
  const person = (question: string) => {
    questions.push(question);
    return { action: 'accept', content: { confirm: true } } as const;
  };
  const lab = await startLab({ ssh: true, person, ...options });
  Object.assign(lab.sim.timings, { nodeReboot: 15_000, cephRecovery: 20_000 });
  return { ...lab, questions, before: placesOf(lab), seen: watch(lab) };
}

test.each(VERSIONS)('one call updates and reboots the five enterprise nodes on version %i', async (version) => {
  const lab = await askingLab({ estate: 'enterprise', version });
  const refusal = await lab.error('pve_maintain', { node: 'all' });
  expect(refusal).toMatch(/^conflict: 2 running guests .* add vmid:230,240 to stay/);
  expect(refusal).toMatch(/ml-01 \(230\) on fir.*\n.*licences \(240\) on oak/);
  expect([lab.writes(), lab.sim.ssh.changes, lab.questions]).toEqual([[], [], []]);

  const { data, text } = await lab.call('pve_maintain', { node: 'all', stay: '230,240', timeout: TIMEOUT });
  expect(data?.status, text).toBe('done');
  expect(rebootsOf(lab)).toEqual(['ash', 'elm', 'fir', 'yew', 'oak']);
  for (const { updates, apt } of lab.sim.nodes.values())
    expect([updates, apt.runningKernel]).toEqual([[], version === 8 ? '6.8.12-16-pve' : '6.17.4-1-pve']);
  expect(lab.seen).toEqual({ stopped: new Set([230, 240, 301, 302]), faults: [], withoutNoout: [] });
  expect(lab.questions).toHaveLength(1);
  const concerns = /^In full.*/m.exec(lab.questions[0] ?? '')?.[0];
  for (const vmid of lab.seen.stopped) expect(concerns).toContain(`(${vmid})`);
  expect(lab.questions[0]).toMatch(
    /^The assistant asks to upgrade and reboot 5 nodes, restarting 2 containers and stopping 2 guests/,
  );
  expect(placesOf(lab)).toEqual(lab.before);
  expect([hasNoout(lab), inMaintenance(lab)]).toEqual([false, ['yew']]);

  const again = await lab.ok('pve_maintain', { node: 'all', stay: '230,240', timeout: TIMEOUT });
  expect(again.nodes).toMatchObject(Array(5).fill({ status: 'done', already: true }));
  expect(rebootsOf(lab)).toHaveLength(5);
});

test('the same call upgrades the homelab with its guests running, and starts those that lack onboot', async () => {
  const lab = await askingLab({ estate: 'homelab' });
  const running = [100, 101, 102, 103, 104, 105, 110, 150];
  const stoppedAtReboot: number[][] = [];
  lab.sim.fault({ method: 'POST', path: /oak\/status$/, before: () => stoppedAtReboot.push([...lab.seen.stopped]) });
  const { data, text } = await lab.call('pve_maintain', { node: 'all', timeout: TIMEOUT });
  expect(data, text).toMatchObject({ status: 'done', nodes: [{ upgraded: 3, rebooted: true, restarted: running }] });
  expect(stoppedAtReboot).toEqual([[]]);
  expect(lab.writes().map(({ path }) => path)).toEqual([
    '/nodes/oak/apt/update',
    '/nodes/oak/status',
    '/nodes/oak/qemu/105/status/start',
  ]);
  expect([...lab.seen.stopped]).toEqual(running);
  for (const vmid of running) expect(lab.questions[0]).toContain(`(${vmid})`);
  expect(lab.questions[0]).toContain('onboot is not set for gaming (105)');
  expect(placesOf(lab)).toEqual(lab.before);
  expect(await lab.error('pve_undo', { change: data.change })).toMatch(
    /the reboot of oak; the upgrade of the packages/,
  );
});
