import { appendFileSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test, vi } from 'vitest';
import { startLab, tokenEnv } from '../support/lab.ts';

const SLOW_CLONE = { vmid: 9000, full: true, name: 'web-b' };

async function slowLab() {
  const lab = await startLab();
  lab.sim.timings.fullClone = 240_000;
  return lab;
}

test('a long clone gives a handle after 45 s, and pve_wait gives the guest', async () => {
  const { ok, clock, writes } = await slowLab();
  const began = clock.now();
  const running = await ok('pve_clone', { vmid: 9000, full: true });
  expect(running).toEqual({
    status: 'running',
    hint: expect.stringContaining('pve_wait'),
    handle: expect.any(String),
    progress: expect.stringMatching(/^cloning .*: \d+%$/),
  });
  expect(clock.now() - began).toBe(45_000);
  expect(await ok('pve_wait', { handle: running.handle, timeout: 0 })).toMatchObject({ status: 'running' });
  const done = await ok('pve_wait', { handle: running.handle, timeout: 600 });
  expect(done).toMatchObject({ status: 'done', vmid: 100, linked: false, change: running.handle });
  expect(await ok('pve_wait', { handle: running.handle })).toEqual(done);
  expect(writes()).toHaveLength(1);
});

test('timeout 0 returns once the write has left', async () => {
  const { ok, writes } = await slowLab();
  expect(await ok('pve_clone', { ...SLOW_CLONE, timeout: 0 })).toMatchObject({ status: 'running' });
  expect(writes()).toHaveLength(1);
});

test.each(['legacy', 'modern'] as const)('progress rises, with the percentage of the log (%s)', async (era) => {
  const { ok } = await startLab({ era });
  const seen: { progress: number; total?: number; message?: string }[] = [];
  await ok('pve_clone', { ...SLOW_CLONE, target: 'elm' }, { onprogress: (progress) => seen.push(progress) });
  expect(seen.slice(1).every(({ progress }, index) => progress > (seen[index]?.progress ?? 0) && progress < 100)).toBe(
    true,
  );
  expect(seen).toContainEqual({
    progress: expect.any(Number),
    total: 100,
    message: expect.stringMatching(/^cloning .*\d+%$/),
  });
  expect(seen.at(-1)?.message).toMatch(/^migrating/);
});

test.each(['legacy', 'modern'] as const)('cancelling ends the wait, not the work (%s)', async (era) => {
  const { call, clock, sim } = await startLab({ era });
  const cancel = new AbortController();
  await expect(
    call('pve_clone', { ...SLOW_CLONE, target: 'elm' }, { signal: cancel.signal, onprogress: () => cancel.abort() }),
  ).rejects.toThrow();
  await clock.pass(60_000);
  expect(sim.guest(100).node).toBe('elm');
});

describe('an identical call', () => {
  test('joins the unfinished one, from any process', async () => {
    const { ok, connect, writes } = await startLab();
    const other = await connect();
    const results = await Promise.all([
      ok('pve_clone', SLOW_CLONE),
      ok('pve_clone', { ...SLOW_CLONE, vmid: '9000', timeout: 30 }),
      other.ok('pve_clone', SLOW_CLONE),
    ]);
    expect(results.map(({ vmid }) => vmid)).toEqual([100, 100, 100]);
    expect(results.filter(({ warnings }) => warnings?.[0].includes('joined'))).toHaveLength(2);
    expect(writes()).toHaveLength(1);
  });

  test('is a new clone when it has neither name nor id', async () => {
    const { ok } = await startLab();
    const results = await Promise.all([1, 2, 3].map(() => ok('pve_clone', { vmid: 9000 })));
    expect(new Set(results.map(({ vmid }) => vmid))).toEqual(new Set([100, 101, 102]));
  });

  test('gets its own refusal when the first is refused', async () => {
    const { error, stateDir } = await startLab();
    const errors = await Promise.all([1, 2].map(() => error('pve_power', { vmid: 9000, action: 'start' })));
    expect(errors).toEqual([expect.stringMatching(/template/), expect.stringMatching(/template/)]);
    expect(readdirSync(join(stateDir, 'jobs'))).toEqual([]);
  });

  test('runs again once the first has finished, and leaves no claim', async () => {
    const { ok, sim, stateDir } = await startLab();
    for (let count = 0; count < 2; count++) await ok('pve_agent_exec', { vmid: 120, command: ['id'] });
    expect(sim.guest(120).executed).toHaveLength(2);
    await vi.waitFor(() => expect(readdirSync(join(stateDir, 'claims'))).toEqual([]));
  });
});

describe('after the process has gone', () => {
  test('another answers for a task that was running, despite a torn line', async () => {
    const { ok, stop, connect, writes, stateDir } = await slowLab();
    const { handle } = await ok('pve_clone', SLOW_CLONE);
    await stop();
    appendFileSync(join(stateDir, 'jobs', handle, 'record.jsonl'), '{"step":"clo');
    expect(await (await connect()).ok('pve_wait', { handle, timeout: 600 })).toMatchObject({
      status: 'done',
      vmid: 100,
      name: 'web-b',
    });
    expect(writes()).toHaveLength(1);
  });

  test('pve_wait stops at the next write, and repeating the call resumes', async () => {
    const { ok, stop, connect, writes, sim } = await slowLab();
    const args = { ...SLOW_CLONE, target: 'elm' };
    const { handle } = await ok('pve_clone', args);
    await stop();
    const next = await connect();
    const interrupted = await next.ok('pve_wait', { handle, timeout: 600 });
    expect(interrupted).toMatchObject({ status: 'interrupted', steps: ['made web-b (100) on oak'], change: handle });
    expect(await next.ok('pve_wait', { handle })).toEqual(interrupted);
    expect(writes()).toHaveLength(1);

    expect(await next.ok('pve_clone', args)).toMatchObject({ status: 'done', vmid: 100, node: 'elm', change: handle });
    expect(writes()).toHaveLength(2);
    expect(sim.guests.has(101)).toBe(false);
  });

  test("two others share one reading of a command's result", async () => {
    const { ok, stop, connect, sim } = await startLab();
    const { handle } = await ok('pve_agent_exec', {
      vmid: 120,
      command: ['sh', '-c', 'sleep 20; echo late'],
      timeout: 1,
    });
    await stop();
    const waiters = [await connect(), await connect()];
    expect(await Promise.all(waiters.map((server) => server.ok('pve_wait', { handle })))).toMatchObject([
      { stdout: 'late\n' },
      { stdout: 'late\n' },
    ]);
    expect(sim.guest(120).executed).toHaveLength(1);
  });

  test('a read-only server leaves the result for one that may fetch it', async () => {
    const { ok, stop, connect } = await startLab();
    const { handle } = await ok('pve_agent_exec', { vmid: 120, command: ['sleep', '5'], timeout: 0 });
    await stop();
    expect(await (await connect({ env: { PVE_ALLOW_WRITES: 'false' } })).ok('pve_wait', { handle })).toMatchObject({
      status: 'interrupted',
    });
    expect(await (await connect()).ok('pve_wait', { handle })).toMatchObject({ status: 'done', exit_code: 0 });
  });

  test('a resumed selection goes on with the guests that were not begun', async () => {
    const { ok, stop, connect, sim } = await startLab();
    const args = { vmid: 'tag:prod', command: ['sleep', '20'], parallel: 1 };
    await ok('pve_agent_exec', { ...args, timeout: 5 });
    await stop();
    expect(await (await connect()).ok('pve_agent_exec', args)).toMatchObject({ status: 'done', counts: { done: 2 } });
    expect([120, 130].map((vmid) => sim.guest(vmid).executed.length)).toEqual([1, 1]);
  });

  test('a command that ended unseen keeps its output when the same call runs it again', async () => {
    const lab = await startLab();
    const args = { vmid: 120, command: ['sh', '-c', 'sleep 5; echo first'] };
    const { handle } = await lab.ok('pve_agent_exec', { ...args, timeout: 0 });
    await lab.stop();
    await lab.clock.pass(3_600_000);
    const next = await lab.connect();
    expect((await next.ok('pve_agent_exec', args)).warnings).toEqual([
      expect.stringContaining('unfinished since 2026-06-01T12:00'),
    ]);
    expect(await next.ok('pve_wait', { handle })).toMatchObject({ change: handle, stdout: 'first\n' });
    expect(lab.writes()).toHaveLength(2);
  });

  test('a call for a power state is planned afresh', async () => {
    const { ok, stop, connect, clock, sim } = await startLab();
    await ok('pve_power', { vmid: 120, action: 'stop', timeout: 0 });
    await stop();
    await clock.pass(10_000);
    sim.guest(120).state = 'running';
    expect(await (await connect()).ok('pve_power', { vmid: 120, action: 'stop' })).toMatchObject({ state: 'stopped' });
  });

  test('stop_on_failure still holds', async () => {
    const { ok, stop, connect, sim } = await startLab();
    const args = { vmid: 'tag:prod', command: ['sh', '-c', 'sleep 20; exit 1'], stop_on_failure: true };
    const { handle } = await ok('pve_agent_exec', { ...args, timeout: 5 });
    await stop();
    expect(await (await connect()).ok('pve_agent_exec', args)).toMatchObject({
      change: handle,
      counts: { done: 1, skipped: 1 },
    });
    expect(sim.guest(130).executed).toEqual([]);
  });

  test('a guest that took over a queued id is left alone', async () => {
    const { ok, stop, connect, sim } = await startLab();
    const args = { vmid: 'tag:prod', command: ['sleep', '20'], parallel: 1 };
    await ok('pve_agent_exec', { ...args, timeout: 5 });
    await stop();
    sim.removeGuest(130);
    sim.addGuest({ vmid: 130, name: 'stranger', node: 'ash', state: 'running', config: { tags: 'prod' } });
    expect((await (await connect()).ok('pve_agent_exec', args)).results[0]).toMatchObject({
      vmid: 130,
      status: 'skipped',
    });
    expect(sim.guest(130).executed).toEqual([]);
  });

  test('a guest that took the id of one that the job made is left alone', async () => {
    const { ok, stop, connect, sim, writes } = await slowLab();
    const args = { ...SLOW_CLONE, target: 'elm' };
    const { handle } = await ok('pve_clone', args);
    await stop();
    const next = await connect();
    await next.ok('pve_wait', { handle, timeout: 600 });
    sim.removeGuest(100);
    sim.addGuest({ vmid: 100, name: 'web-b', node: 'oak' });
    expect(await next.error('pve_clone', args)).toMatch(/^conflict: guest 100 cannot be confirmed/);
    expect(writes()).toHaveLength(1);
  });

  test('an unnamed clone is resumed, not doubled', async () => {
    const { ok, stop, connect, sim } = await slowLab();
    await ok('pve_clone', { vmid: 9000, target: 'elm' });
    await stop();
    expect(await (await connect()).ok('pve_clone', { vmid: 9000, target: 'elm', timeout: 600 })).toMatchObject({
      vmid: 100,
      node: 'elm',
    });
    expect(sim.guests.has(101)).toBe(false);
  });

  test('a clone whose reply was never seen is not sent again while its id is taken', async () => {
    const { call, clock, stop, connect, sim, writes } = await startLab();
    const args = { vmid: 9000, name: 'web-b' };
    sim.fault({ path: /clone$/, effect: 'stall-reply' });
    const lost = call('pve_clone', args).catch(() => {});
    await clock.pass(5000);
    await Promise.all([stop(), lost]);
    sim.guest(100).config.name = 'renamed';
    expect(await (await connect()).error('pve_clone', args)).toMatch(/^outcome_unknown: .*UPID:oak/);
    expect(writes()).toHaveLength(1);
  });

  test('a record that a power cut emptied does not block the call', async () => {
    const { ok, stop, connect, stateDir } = await startLab();
    const args = { vmid: 120, action: 'reset' };
    const { handle } = await ok('pve_power', { ...args, timeout: 0 });
    await stop();
    writeFileSync(join(stateDir, 'jobs', handle, 'record.jsonl'), '');
    expect(await (await connect()).ok('pve_power', args)).toMatchObject({ status: 'done' });
  });

  test('another login cannot follow the job, or read its output', async () => {
    const { ok, connect, sim } = await startLab();
    const { change } = await ok('pve_agent_exec', { vmid: 120, command: ['id'] });
    const { error } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
    for (const tool of ['pve_wait', 'pve_logs']) expect(await error(tool, { handle: change })).toMatch(/^not_found:/);
  });
});

test('a task outlasts an outage of its node', async () => {
  const { ok, sim } = await slowLab();
  sim.fault({ path: /tasks\/.*\/status$/, skip: 5, times: 60, effect: { status: 595, reason: 'No route to host' } });
  expect(await ok('pve_clone', { ...SLOW_CLONE, timeout: 600 })).toMatchObject({ status: 'done' });
});

test('pve_wait and pve_logs take any UPID', async () => {
  const { ok, error, sim } = await slowLab();
  await ok('pve_clone', { ...SLOW_CLONE, timeout: 0 });
  const handle = sim.tasks[0]?.upid ?? '';
  expect(await ok('pve_wait', { handle })).toMatchObject({ status: 'running', handle });
  expect(await ok('pve_wait', { handle, timeout: 600 })).toEqual({
    status: 'done',
    task: 'qmclone 9000',
    node: 'oak',
    exit_status: 'OK',
  });
  expect(await ok('pve_logs', { handle, limit: 1 })).toMatchObject({ lines: ['TASK OK'], next_offset: 1 });
  const unknown = handle.replace('qmclone', 'qmstart');
  expect(await error('pve_wait', { handle: unknown })).toMatch(/^not_found:/);
  expect(await error('pve_logs', { handle: unknown })).toMatch(/^not_found:/);
});

test.each(['0000000000', '../../etc', 'UPID:oak'])('the handle %s is not found', async (handle) => {
  expect(await (await startLab()).error('pve_wait', { handle })).toMatch(/^not_found: no job has the handle/);
});

test("a server of another cluster does not answer for this one's jobs", async () => {
  const { ok, stateDir } = await startLab();
  const { change } = await ok('pve_power', { vmid: 120, action: 'stop' });
  const elsewhere = await startLab({ env: { PVE_STATE_DIR: stateDir } });
  expect(await elsewhere.error('pve_wait', { handle: change })).toMatch(/^not_found:/);
});

describe('the state folder', () => {
  test('holds owner-only records without the command or its input', async () => {
    const { ok, stateDir } = await startLab();
    const { change } = await ok('pve_agent_exec', { vmid: 120, command: ['true', 'hunter2'], input_data: 'hunter2' });
    const folder = join(stateDir, 'jobs', change);
    expect(readdirSync(folder).sort()).toEqual(['ending.json', 'output-120.json', 'record.jsonl']);
    for (const name of readdirSync(folder)) {
      expect(readFileSync(join(folder, name), 'utf8')).not.toContain('hunter2');
      expect(statSync(join(folder, name)).mode & 0o077).toBe(0);
    }
  });

  test('that cannot be written refuses changes, but not reads', async () => {
    const { connect, stateDir, writes } = await startLab();
    writeFileSync(join(stateDir, 'file'), '');
    const { ok, error } = await connect({ env: { PVE_STATE_DIR: join(stateDir, 'file', 'state') } });
    expect(await error('pve_power', { vmid: 120, action: 'stop' })).toMatch(
      /^failed: cannot write to the state folder.*PVE_STATE_DIR/,
    );
    expect(writes()).toEqual([]);
    expect((await ok('pve_list')).total).toBe(5);
  });
});
