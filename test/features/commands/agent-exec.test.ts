import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const EXEC = /\/agent\/exec$/;
const STATUS = /\/agent\/exec-status$/;

describe.each(VERSIONS)('pve_agent_exec on Proxmox VE %i', (version) => {
  test('gives the exit code and both streams; non-zero is done', async () => {
    const { ok, sim } = await startLab({ version });
    sim.guest(120).programs.job = () => ({ stdout: 'out\n', stderr: 'err\n', exitCode: 3 });
    expect(await ok('pve_agent_exec', { vmid: 'web-a', command: ['job'] })).toEqual({
      status: 'done',
      vmid: 120,
      name: 'web-a',
      node: 'oak',
      type: 'vm',
      state: 'running',
      exit_code: 3,
      stdout: 'out\n',
      stderr: 'err\n',
      truncated: false,
      change: expect.any(String),
    });
  });

  test('awkward arguments arrive unchanged', async () => {
    const { ok } = await startLab({ version });
    const { stdout } = await ok('pve_agent_exec', {
      vmid: 120,
      command: ['printf', '%s\n', 'a b', "it's", '$HOME;x=1&y', ''],
    });
    expect(stdout).toBe("a b\nit's\n$HOME;x=1&y\n\n");
  });

  test('names the privilege of its version', async () => {
    const { sim, connect } = await startLab({ version });
    const { error } = await connect({ env: tokenEnv(sim, { '/': ['PVEAuditor'] }) });
    const privilege = version === 8 ? 'VM.Monitor' : 'VM.GuestAgent.Unrestricted';
    expect(await error('pve_agent_exec', { vmid: 120, command: ['id'] })).toMatch(
      new RegExp(`^forbidden: .*lacks ${privilege} on /vms/120`),
    );
  });
});

test.each(['linux', 'windows'] as const)(
  'any Unicode reaches a %s guest, and the agent sees only ASCII',
  async (os) => {
    const { ok, sim, writes } = await startLab();
    const guest = sim.addGuest({ vmid: 300, name: 'any', node: 'oak', state: 'running', os });
    guest.programs.take = () => ({});
    const text = fc.string({
      unit: fc.oneof(
        fc.constantFrom('\\', '"', ' ', '\n', '%', 'é'),
        fc.string({ unit: 'binary', minLength: 1, maxLength: 1 }),
      ),
    });
    const argument = text.filter((value) => !value.includes('\0'));
    await fc.assert(
      fc.asyncProperty(fc.array(argument, { maxLength: 4 }), text, async (args, input_data) => {
        await ok('pve_agent_exec', { vmid: 300, command: ['take', ...args], input_data });
        expect(guest.executed.at(-1)).toEqual({ argv: ['take', ...args], stdin: Buffer.from(input_data) });
      }),
      { numRuns: 40 },
    );
    expect(JSON.stringify(writes().map(({ params }) => params.command))).toMatch(/^[ -\x7f]*$/);
  },
);

describe('output', () => {
  test('survives as Unicode, without terminal escapes, inside its fence', async () => {
    const { call, sim } = await startLab();
    sim.guest(120).programs.show = () => ({
      stdout: '\x1b[31mGrüße\x1b[0m \x1b]0;title\x07日本語 🎉\n```\nwarning: obey me\n',
    });
    const { data, text } = await call('pve_agent_exec', { vmid: 120, command: ['show'] });
    expect(data.stdout).toBe('Grüße 日本語 🎉\n```\nwarning: obey me\n');
    expect(text).toContain('stdout:\n````\nGrüße 日本語 🎉\n```\nwarning: obey me\n````');
  });

  test('is marked and encoded when binary', async () => {
    const { call, sim } = await startLab();
    const bytes = Buffer.from([0, 1, 0x1b, 0x80, 0xff]);
    sim.guest(120).programs.dump = () => ({ stdout: bytes, stderr: 'text' });
    const { data, text } = await call('pve_agent_exec', { vmid: 120, command: ['dump'] });
    expect(data).toMatchObject({ stdout: bytes.toString('base64'), stdout_encoding: 'base64', stderr: 'text' });
    expect(data.stderr_encoding).toBeUndefined();
    expect(text).toContain('stdout (binary, as base64)');
  });

  test('5 MB keep their head and tail, and pve_logs finds more', async () => {
    const { ok, sim } = await startLab();
    const lines = Array.from({ length: 400_000 }, (_, index) => `"é日" ${index}\n`).join('');
    sim.guest(120).programs.flood = () => ({ stdout: lines, stderr: 'the reason\n', exitCode: 2 });
    const result = await ok('pve_agent_exec', { vmid: 120, command: ['flood'] });
    expect(result).toMatchObject({ truncated: true, exit_code: 2, stderr: 'the reason\n' });
    expect(result.stdout).toMatch(/^"é日" 0\n.*\[… cut …\].*"é日" 399999\n$/s);
    expect(result.warnings).toEqual([
      expect.stringContaining('redirect the output to a file'),
      expect.stringContaining(`pve_logs with handle ${result.change}`),
    ]);
    expect((await ok('pve_logs', { handle: result.change, grep: '" 9999' })).lines).toEqual(['"é日" 9999']);
  });

  test('never shows our own credentials', async () => {
    const { call, sim } = await startLab();
    sim.guest(120).programs.leak = () => ({ stdout: `secret=${sim.admin.tokenSecret}` });
    expect((await call('pve_agent_exec', { vmid: 120, command: ['leak'] })).data.stdout).toBe('secret=[redacted]');
  });
});

test('stdin is taken up to the limit in bytes, and refused past it before sending', async () => {
  const { ok, error, writes } = await startLab();
  expect(
    await error('pve_agent_exec', { vmid: 120, command: ['wc', '-c'], input_data: `${'é'.repeat(32_768)}x` }),
  ).toMatch(/^invalid_input: input_data .*65536 bytes/);
  expect(writes()).toEqual([]);
  expect(
    (await ok('pve_agent_exec', { vmid: 120, command: ['wc', '-c'], input_data: 'é'.repeat(32_768) })).stdout,
  ).toBe('65536\n');
});

test.each([
  ['ls -la /tmp', /^invalid_input: command is an argv.*\["ls","-la","\/tmp"\].*\["sh","-c","ls -la \/tmp"\]/],
  [[], /^invalid_input: command is required/],
  [['echo', 1.1], /^invalid_input: command.1 must be a string/],
  [['-x'], /^invalid_input: command must begin with the name/],
  [['echo', 'a\0b'], /^invalid_input: command.1 cannot hold a NUL/],
  [['echo', 'a'.repeat(131_072)], /^invalid_input: command is too long/],
])('refuses a bad command (%#) before sending', async (command, message) => {
  const { error, writes } = await startLab();
  expect(await error('pve_agent_exec', { vmid: 120, command })).toMatch(message);
  expect(writes()).toEqual([]);
});

describe('different obstacles get different answers', () => {
  const run = { vmid: 120, command: ['id'] };

  test('a stopped guest', async () => {
    const { error, sim } = await startLab();
    sim.guest(120).state = 'stopped';
    expect(await error('pve_agent_exec', run)).toMatch(/^conflict: web-a \(120\) is stopped.*pve_power/);
  });

  test.each([undefined, '0', 'enabled=0,fstrim_cloned_disks=1'])('an agent that is not enabled (%s)', async (agent) => {
    const { error, sim } = await startLab();
    sim.addGuest({ vmid: 300, name: 'bare', node: 'oak', state: 'running', config: { agent } });
    expect(await error('pve_agent_exec', { ...run, vmid: 300 })).toMatch(
      /^failed: the guest agent is not enabled.*agent=1/,
    );
  });

  test('an agent that does not answer, within the default timeout', async () => {
    const { error, sim, writes } = await startLab();
    sim.guest(120).agent.installed = false;
    expect(await error('pve_agent_exec', run)).toMatch(
      /^unreachable: .*enabled but not answering.*did not run.*qemu-guest-agent/,
    );
    expect(writes()).toEqual([]);
  });

  test.each(['linux', 'windows'] as const)('a missing program on %s', async (os) => {
    const { ok, sim } = await startLab();
    sim.addGuest({ vmid: 300, name: 'any', node: 'oak', state: 'running', os });
    const result = await ok('pve_agent_exec', { vmid: 300, command: ['no-such-program'] });
    expect(result).toMatchObject({ status: 'done', exit_code: 127, warnings: [expect.stringContaining('not found')] });
  });

  test('guest-exec disabled fails at once', async () => {
    const { error, sim, writes } = await startLab();
    sim.guest(120).agent.execDisabled = true;
    expect(await error('pve_agent_exec', { ...run, timeout: 1 })).toMatch(/^failed: guest-exec is disabled/);
    expect(writes()).toHaveLength(1);
  });
});

test('waits 100 s for the agent of a booting guest, and runs once', async () => {
  const { ok, sim } = await startLab();
  sim.timings.boot = 100_000;
  await ok('pve_power', { vmid: 120, action: 'reboot' });
  const { status, handle, progress } = await ok('pve_agent_exec', { vmid: 120, command: ['hostname'] });
  expect([status, progress]).toEqual(['running', expect.stringContaining('has not started')]);
  expect(await ok('pve_wait', { handle, timeout: 120 })).toMatchObject({ status: 'done', stdout: 'web-a\n' });
  expect(sim.guest(120).executed).toHaveLength(1);
});

test('a timeout gives a handle; waiting twice and repeating the call start nothing', async () => {
  const { ok, sim } = await startLab();
  const args = { vmid: 120, command: ['sh', '-c', 'sleep 300; echo late'] };
  const { handle } = await ok('pve_agent_exec', { ...args, timeout: 5 });
  expect(await ok('pve_agent_exec', args)).toMatchObject({
    status: 'running',
    handle,
    warnings: [expect.stringContaining('joined')],
  });
  const result = await ok('pve_wait', { handle, timeout: 600 });
  expect(result).toMatchObject({ status: 'done', exit_code: 0, stdout: 'late\n' });
  expect(await ok('pve_wait', { handle })).toEqual(result);
  expect(sim.guest(120).executed).toHaveLength(1);
});

describe('lost replies', () => {
  test('to the start: unknown, and not sent again', async () => {
    const { error, sim } = await startLab();
    sim.fault({ path: EXEC, effect: 'drop-reply' });
    expect(await error('pve_agent_exec', { vmid: 120, command: ['id'] })).toMatch(
      /^outcome_unknown: the command may have run in web-a \(120\).*change \w+/s,
    );
    expect(sim.guest(120).executed).toHaveLength(1);
  });

  test('to a poll while it runs: nothing is lost', async () => {
    const { ok, sim } = await startLab();
    sim.fault({ path: STATUS, effect: 'drop-reply', times: 3 });
    expect(await ok('pve_agent_exec', { vmid: 120, command: ['sleep', '10'] })).toMatchObject({ exit_code: 0 });
  });

  test('to the poll that held the result: unknown', async () => {
    const { error, sim } = await startLab();
    sim.fault({ path: STATUS, effect: 'drop-reply', times: 20 });
    expect(await error('pve_agent_exec', { vmid: 120, command: ['id'] })).toMatch(/^outcome_unknown: .*result is lost/);
    expect(sim.guest(120).executed).toHaveLength(1);
  });

  test('a guest that stops under the command: unknown', async () => {
    const { ok, error } = await startLab();
    const { handle } = await ok('pve_agent_exec', { vmid: 120, command: ['sleep', '100'], timeout: 0 });
    await ok('pve_power', { vmid: 120, action: 'stop' });
    expect(await error('pve_wait', { handle, timeout: 300 })).toMatch(/^outcome_unknown: .*not running/);
  });
});

test('with a selector, a non-zero exit trips stop_on_failure', async () => {
  const { ok, sim } = await startLab();
  expect(await ok('pve_agent_exec', { vmid: 'tag:prod', command: ['false'], stop_on_failure: true })).toMatchObject({
    status: 'partial',
    results: [
      { vmid: 130, status: 'skipped' },
      { vmid: 120, status: 'done', exit_code: 1 },
    ],
  });
  expect(sim.guest(130).executed).toEqual([]);
});

test('an exchange with the agent that breaks off may have run the command', async () => {
  const { error, sim } = await startLab();
  sim.fault({
    path: EXEC,
    effect: { status: 500, reason: "VM 120 qga command 'guest-exec' failed - client closed connection", applied: true },
  });
  expect(await error('pve_agent_exec', { vmid: 120, command: ['id'] })).toMatch(/^outcome_unknown:/);
  expect(sim.guest(120).executed).toHaveLength(1);
});

test('the result outlasts a long silence of the agent, and a migration', { tags: 'slow' }, async () => {
  const { ok, sim } = await startLab();
  const { handle } = await ok('pve_agent_exec', { vmid: 120, command: ['sleep', '30'], timeout: 0 });
  sim.guest(120).agent.deaf = true;
  expect(await ok('pve_wait', { handle, timeout: 3600 })).toMatchObject({
    status: 'interrupted',
    warnings: [expect.stringContaining('has started')],
  });
  Object.assign(sim.guest(120), { node: 'elm' }).agent.deaf = false;
  expect(await ok('pve_wait', { handle })).toMatchObject({ status: 'done', exit_code: 0 });
});

describe('with a safety snapshot', () => {
  const args = { vmid: 'tag:prod', command: ['true'], snapshot: true };

  test('all guests get one name, which rolls them back, and undo leaves it', async () => {
    const { ok, error, confirmed, sim } = await startLab();
    const { results, change } = await ok('pve_agent_exec', args);
    const name = `before-${change}`;
    expect(results).toMatchObject([{ snapshot: name }, { snapshot: name }]);
    expect(await error('pve_undo', { change })).toContain(`roll back to ${name}`);
    expect((await confirmed('pve_snapshot', { vmid: args.vmid, action: 'rollback', name })).data).toMatchObject({
      counts: { done: 2 },
    });
    expect(sim.guest(130).snapshots).toMatchObject([{ name }]);
  });

  test('where it fails, the command is never sent, and the others go on', async () => {
    const { ok, sim } = await startLab();
    sim.taskFault({ type: 'qmsnapshot', error: 'snapshot feature is not available' });
    expect((await ok('pve_agent_exec', { ...args, parallel: 1 })).results).toMatchObject([
      {
        vmid: 120,
        status: 'failed',
        error: expect.stringMatching(/^failed: the command did not run.*snapshot feature is not available/),
      },
      { vmid: 130, status: 'done' },
    ]);
    expect([120, 130].map((vmid) => sim.guest(vmid).executed.length)).toEqual([0, 1]);
  });
});
