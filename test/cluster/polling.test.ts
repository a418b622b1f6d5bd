// @module-tag slow
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Lab, startLab } from '../support/lab.ts';

const LATENCY_MS = 20;
const TEN_MINUTES = 600_000;

/** Snapshots that a server which has since stopped began, one on each extra guest. */
async function slowTasks({ sim, connect }: Lab, count: number, durationMs: number) {
  const starter = await connect();
  sim.timings.snapshot = durationMs;
  for (let at = 0; at < count; at++)
    await starter.ok('pve_snapshot', { vmid: 10_000 + at, action: 'create', name: 'slow', timeout: 0 });
  await starter.stop();
  sim.requests.length = 0;
  return sim.tasks.slice(-count);
}

async function delayAfter({ ok, clock }: Lab, task: Lab['sim']['tasks'][number]) {
  expect(await ok('pve_wait', { handle: task.upid, timeout: 3600 })).toMatchObject({
    status: 'done',
    exit_status: 'OK',
  });
  return clock.now() - (task.endedAt ?? NaN);
}

test('a 10-minute task costs at most 1.2 requests a second, logs included', async () => {
  const lab = await startLab({ latencyMs: LATENCY_MS, extraGuests: 1 });
  const [task] = await slowTasks(lab, 1, TEN_MINUTES);
  expect(await delayAfter(lab, task)).toBeLessThanOrEqual(1200);
  expect(lab.sim.requests.some(({ path }) => path.endsWith('/log'))).toBe(true);
  expect(lab.sim.requests.length).toBeLessThanOrEqual(720);
});

test.each([90, 400, 1400, 2100, 3400, 6000, 11_100, 30_000])('the end of %i ms of work is told in time', async (ms) => {
  const { sim, ok, clock } = await startLab({ latencyMs: LATENCY_MS });
  const allowed = Math.min(1200, Math.max(150, ms / 10));
  sim.timings.stop = ms;
  await ok('pve_power', { vmid: 130, action: 'stop' });
  expect(clock.now() - (sim.tasks.at(-1)?.endedAt ?? NaN)).toBeLessThanOrEqual(allowed);

  let endsAt = NaN;
  sim.guest(120).programs.work = () => {
    endsAt = clock.now() + ms;
    return { durationMs: ms };
  };
  await ok('pve_agent_exec', { vmid: 120, command: ['work'] });
  expect(clock.now() - endsAt).toBeLessThanOrEqual(allowed);
});

test('50 waits make at most 10 requests in any second, and each still ends in time', { tags: 'slow' }, async () => {
  const lab = await startLab({ latencyMs: LATENCY_MS, extraGuests: 50 });
  const tasks = await slowTasks(lab, 50, 90_000);
  const delays = await Promise.all(tasks.map((task) => delayAfter(lab, task)));
  const times = lab.sim.requests.map(({ at }) => at);
  const perSecond = times.map((from) => times.filter((at) => at >= from && at < from + 1000).length);
  expect(Math.max(...perSecond)).toBeLessThanOrEqual(10);
  expect(Math.max(...delays)).toBeLessThanOrEqual(1200);
  const logsRead = new Set(lab.sim.requests.filter(({ path }) => path.endsWith('/log')).map(({ path }) => path));
  expect(logsRead.size).toBe(50);
});

test('in a crowd, each wait gets its own verdict', async () => {
  const lab = await startLab({ latencyMs: LATENCY_MS, extraGuests: 12 });
  const tasks = await slowTasks(lab, 12, 30_000);
  const past = (exitStatus: string, hoursAgo: number) =>
    lab.sim.addTask({ node: 'oak', type: 'vzdump', exitStatus, hoursAgo }).upid;
  const [failed, warned, buried] = [past('no space left', 1), past('WARNINGS: 1', 1), past('OK', 48)];
  for (let count = 0; count < 200; count++) past('OK', 2);
  const waits = tasks.map((task) => delayAfter(lab, task));
  const replies = await Promise.all(
    [failed, warned, buried, buried.replace('vzdump', 'nothing')].map((handle) => lab.call('pve_wait', { handle })),
  );
  expect(replies.map(({ text }) => text)).toEqual([
    expect.stringMatching(/^failed: .*no space left/),
    expect.stringContaining('ended WARNINGS: 1'),
    expect.stringContaining('ended OK'),
    expect.stringMatching(/^not_found: /),
  ]);
  await Promise.all(waits);
});

test('a crowd outlasts cancelled waits, lost replies and a refused list', async () => {
  const lab = await startLab({ latencyMs: LATENCY_MS, extraGuests: 18 });
  const tasks = await slowTasks(lab, 18, 30_000);
  const cancel = new AbortController();
  const cancelled = tasks
    .slice(0, 9)
    .map(({ upid }) => lab.call('pve_wait', { handle: upid }, { signal: cancel.signal }).catch(() => 'cancelled'));
  // The waits that are to ask the other nodes are still waiting for their turns.
  lab.sim.fault({ path: /\/tasks$/, before: () => cancel.abort() });
  lab.sim.fault({ path: /\/tasks$/, skip: 10, times: 12, effect: 'drop-reply' });
  lab.sim.fault({ path: /\/tasks$/, skip: 20, times: 3, effect: { status: 500, reason: 'cannot read the index' } });
  await Promise.all(tasks.slice(9).map((task) => delayAfter(lab, task)));
  expect(new Set(await Promise.all(cancelled))).toEqual(new Set(['cancelled']));
});

test('a cancelled job that winds down does not end the others in its crowd', { tags: 'slow' }, async () => {
  const lab = await startLab({ latencyMs: LATENCY_MS, extraGuests: 18 });
  lab.sim.timings.snapshot = 60_000;
  const handles: string[] = [];
  for (let at = 0; at < 18; at++)
    handles.push(
      (await lab.ok('pve_snapshot', { vmid: 10_000 + at, action: 'create', name: 'slow', timeout: 0 })).handle,
    );
  const others = handles.splice(9).map((handle) => lab.call('pve_wait', { handle, timeout: 600 }));
  // As pve_cancel leaves a job whose task it may not stop.
  for (const handle of handles) writeFileSync(join(lab.stateDir, 'jobs', handle, 'cancelled'), '');
  expect((await Promise.all(others)).map(({ data }) => data?.status)).toEqual(Array(9).fill('done'));
});
