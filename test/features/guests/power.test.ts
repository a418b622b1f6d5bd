import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

describe.each(VERSIONS)('pve_power on Proxmox VE %i', (version) => {
  test.each([
    [120, 'stopped', 'start', 'running'],
    [120, 'paused', 'start', 'running'],
    [120, 'running', 'shutdown', 'stopped'],
    [120, 'running', 'stop', 'stopped'],
    [120, 'running', 'reboot', 'running'],
    [120, 'running', 'reset', 'running'],
    [120, 'running', 'suspend', 'paused'],
    [120, 'paused', 'resume', 'running'],
    [210, 'stopped', 'start', 'running'],
    [210, 'running', 'shutdown', 'stopped'],
    [210, 'running', 'stop', 'stopped'],
    [210, 'running', 'reboot', 'running'],
  ] as const)('%i, %s: %s leaves it %s', async (vmid, before, action, state) => {
    const { ok, sim, writes } = await startLab({ version });
    sim.guest(vmid).state = before;
    expect(await ok('pve_power', { vmid, action })).toMatchObject({
      status: 'done',
      vmid,
      state,
      change: expect.any(String),
    });
    expect(sim.guest(vmid).state).toBe(state);
    expect(writes()).toHaveLength(1);
  });
});

test.each([
  ['running', 'start'],
  ['running', 'resume'],
  ['stopped', 'stop'],
  ['stopped', 'shutdown'],
  ['paused', 'suspend'],
] as const)('a %s guest needs no %s, whatever the cached list says', async (state, action) => {
  const { ok, sim, writes } = await startLab();
  sim.guest(120).state = state;
  const result = await ok('pve_power', { vmid: 'web-a', action });
  expect(result).toEqual({ status: 'done', vmid: 120, name: 'web-a', node: 'oak', type: 'vm', state, already: true });
  expect(writes()).toEqual([]);
});

test.each([
  [{ vmid: 9000, action: 'start' }, /^invalid_input: .*template.*pve_clone/],
  [{ vmid: 210, action: 'reset' }, /^invalid_input: .*container.*reboot/],
  [{ vmid: 210, action: 'suspend' }, /^invalid_input: .*shutdown/],
  [{ vmid: 301, action: 'reboot' }, /^conflict: .*is stopped.*Use the action start/],
  [{ vmid: 302, action: 'shutdown' }, /^conflict: .*is paused.*resume first/],
  [{ vmid: 303, action: 'start' }, /^conflict: .*locked \(backup\)/],
  [{ vmid: 120, action: 'halt' }, /^invalid_input: action must be one of start, shutdown/],
  [{ vmid: '', action: 'stop' }, /^invalid_input: vmid is required/],
  [{ vmid: 'tag:web;', action: 'stop' }, /^invalid_input: .*empty/],
  [{ vmid: 'tag:none', action: 'stop' }, /^not_found: no guest matches/],
])('refuses %o before any write', async (args, message) => {
  const { error, sim, writes } = await startLab();
  sim.addGuest({ vmid: 301, name: 'off', node: 'oak' });
  sim.addGuest({ vmid: 302, name: 'paused', node: 'oak', state: 'paused' });
  sim.addGuest({ vmid: 303, name: 'locked', node: 'oak', config: { lock: 'backup' } });
  expect(await error('pve_power', args)).toMatch(message);
  expect(writes()).toEqual([]);
});

test('a task that ends with warnings is done, and passes them on', async () => {
  const { ok, sim, writes } = await startLab();
  sim.guest(120).state = 'stopped';
  sim.taskFault({ type: 'qmstart', warning: 'no efidisk configured' });
  expect(await ok('pve_power', { vmid: 120, action: 'start' })).toMatchObject({
    state: 'running',
    warnings: [expect.stringContaining('no efidisk configured')],
  });
  expect(writes()).toHaveLength(1);
});

test('a task that ends OK is not believed', async () => {
  const { error, sim } = await startLab();
  sim.taskFault({ type: 'qmstop', noEffect: true });
  expect(await error('pve_power', { vmid: 120, action: 'stop' })).toMatch(
    /^failed: .*web-a \(120\) is running, not stopped.*change \w+/s,
  );
});

test('waits for HA to act', async () => {
  const { ok, sim } = await startLab();
  sim.guest(130).ha = true;
  sim.timings.ha = 20_000;
  expect(await ok('pve_power', { vmid: 130, action: 'shutdown' })).toMatchObject({ status: 'done', state: 'stopped' });
  expect(sim.guest(130).state).toBe('stopped');
});

test('an ignored shutdown fails without cutting the power', async () => {
  const { error, sim } = await startLab();
  sim.guest(120).ignoresShutdown = true;
  expect(await error('pve_power', { vmid: 120, action: 'shutdown', timeout: 300 })).toMatch(
    /^failed: .*not stopped after 180 s.*may still be shutting down/,
  );
  expect(sim.guest(120).state).toBe('running');
});

test('stop overrules a shutdown that hangs', async () => {
  const { ok, sim } = await startLab();
  sim.guest(120).ignoresShutdown = true;
  expect(await ok('pve_power', { vmid: 120, action: 'shutdown', timeout: 2 })).toMatchObject({ status: 'running' });
  expect(await ok('pve_power', { vmid: 120, action: 'stop', timeout: 10 })).toMatchObject({
    status: 'done',
    state: 'stopped',
  });
});

test('being overtaken by someone who starts it too is done', async () => {
  const { ok, sim } = await startLab();
  sim.guest(210).state = 'stopped';
  sim.fault({ path: /start$/, before: () => Object.assign(sim.guest(210), { state: 'running' }) });
  expect(await ok('pve_power', { vmid: 210, action: 'start' })).toMatchObject({ status: 'done', state: 'running' });
});

test('retries a write that a passing lock refused, or that never reached the node', async () => {
  const { ok, sim } = await startLab();
  sim.holdLock({ guest: 120 }, 15_000);
  sim.fault({ path: /stop$/, effect: { status: 595, reason: 'Connection refused' } });
  expect(await ok('pve_power', { vmid: 120, action: 'stop' })).toMatchObject({ status: 'done', state: 'stopped' });
});

test('a reset whose reply is lost happens once', async () => {
  const { ok, sim } = await startLab();
  sim.fault({ path: /reset$/, effect: 'drop-reply' });
  expect(await ok('pve_power', { vmid: 120, action: 'reset' })).toMatchObject({ status: 'done' });
  expect(sim.tasks).toHaveLength(1);
});

test('a reset that vanished is not confused with the one before', async () => {
  const { ok, error, sim } = await startLab();
  await ok('pve_power', { vmid: 120, action: 'reset' });
  sim.fault({ path: /reset$/, effect: 'drop-request' });
  expect(await error('pve_power', { vmid: 120, action: 'reset' })).toMatch(
    /^outcome_unknown: resetting web-a \(120\).*pve_guest.*change \w+/s,
  );
  expect(sim.tasks).toHaveLength(1);
});

test('names the missing privilege', async () => {
  const { sim, connect } = await startLab();
  const { error } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
  expect(await error('pve_power', { vmid: 120, action: 'stop' })).toMatch(
    /^forbidden: .*VM\.PowerMgmt on \/vms\/120.*pveum acl modify \/vms\/120/,
  );
});

describe('with a selector', () => {
  test("one guest's failure does not stop the others, and comes first", async () => {
    const { ok, sim } = await startLab();
    sim.guest(130).config.lock = 'backup';
    expect(await ok('pve_power', { vmid: 'tag:prod; name:dns-*', action: 'stop' })).toMatchObject({
      status: 'partial',
      counts: { done: 2, failed: 1, skipped: 0 },
      results: [
        { vmid: 130, status: 'failed', error: expect.stringMatching(/^conflict:/) },
        { vmid: 120, status: 'done', state: 'stopped' },
        { vmid: 210, status: 'done', state: 'stopped' },
      ],
    });
    expect([120, 130, 210].map((vmid) => sim.guest(vmid).state)).toEqual(['stopped', 'running', 'stopped']);
  });

  test('stop_on_failure skips the rest', async () => {
    const { ok, sim } = await startLab();
    sim.guest(130).config.lock = 'backup';
    const { counts } = await ok('pve_power', { vmid: 'state:running', action: 'stop', stop_on_failure: true });
    expect(counts).toEqual({ done: 1, failed: 1, skipped: 1 });
    expect(sim.guest(210).state).toBe('running');
  });

  test('if all fail, the call fails', async () => {
    const { error } = await startLab();
    expect(await error('pve_power', { vmid: 'type:template', action: 'start' })).toMatch(
      /^invalid_input: no guest succeeded: 2 failed.*tpl-deb.*tpl-ct/s,
    );
  });
});

test('a slow shutdown is awaited', async () => {
  const { ok, sim } = await startLab();
  sim.timings.shutdown = 90_000;
  expect(await ok('pve_power', { vmid: 120, action: 'shutdown', timeout: 600 })).toMatchObject({ state: 'stopped' });
});

test('a guest that is shutting down is not "running already"', async () => {
  const { ok, sim, clock } = await startLab();
  await ok('pve_power', { vmid: 120, action: 'shutdown', timeout: 0 });
  expect((await ok('pve_power', { vmid: 120, action: 'start' })).already).toBeUndefined();
  await clock.pass(10_000);
  expect(sim.guest(120).state).toBe('running');
});

test("a node's stalled guest list does not hide its guests", async () => {
  const { ok, sim } = await startLab();
  await ok('pve_clone', { vmid: 9000 });
  sim.fault({ path: /oak\/qemu$/, effect: 'stall', times: 100 });
  for (const vmid of [100, 'web-a'])
    expect(await ok('pve_power', { vmid, action: 'start' })).toMatchObject({ state: 'running' });
});
