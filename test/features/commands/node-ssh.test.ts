import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { startDemoCluster } from '../../../src/cli/common/simulated.ts';
import { readSettings } from '../../../src/core/settings/index.ts';
import { connectLocally } from '../../../src/mcp/local-client.ts';
import { sshEnvironment } from '../../../src/pve/ssh.ts';
import { Service } from '../../../src/service/service.ts';
import { envFor, tokenEnv, VERSIONS } from '../../support/lab.ts';
import { fakeSsh, startSshLab } from '../../support/ssh.ts';
import { allStored } from '../../support/state-files.ts';

const NODE = 'pve_node_ssh';
const EXEC = 'pve_agent_exec';
const HELLO = { node: 'oak', command: 'echo hello' };

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a shell line gives its exit code and both streams, and is journalled before it leaves', async () => {
    const { ok, ssh, stateDir, echoed } = await startSshLab({ version });
    ssh.before(`cat '${stateDir}'/journal/* >"$here/journal"; echo motd; echo banner >&2`);
    const command = 'tr a-z A-Z; [[ 1 ]] && echo err >&2; exit 3';
    expect(await ok(NODE, { node: 'oak', command, input_data: 'top secret ✓' })).toEqual({
      status: 'done',
      node: 'oak',
      exit_code: 3,
      stdout: 'TOP SECRET ✓',
      stderr: 'err\n',
      truncated: false,
      change: expect.any(String),
    });
    expect(allStored(ssh.here)).toContain(`"event":"ssh","node":"oak","to":"root@127.0.0.1"`);
    expect(allStored(stateDir) + echoed.join()).not.toContain('top secret');
  });

  test('container 210 is reached through elm, whose shell expands nothing', async () => {
    const { ok, ssh, writes } = await startSshLab({ version });
    const result = await ok(EXEC, { vmid: 210, command: ['printf', '%s\n', 'a b', "it's", '$HOME;x=1&y', ''] });
    expect(result).toMatchObject({
      type: 'container',
      node: 'elm',
      exit_code: 0,
      stdout: "a b\nit's\n$HOME;x=1&y\n\n",
    });
    expect(ssh.calls().map((args) => args.at(-2))).toEqual(['127.0.0.2']);
    expect(ssh.calls('pct').map((args) => args.slice(0, 3))).toEqual([['exec', '210', '--']]);
    expect(writes()).toEqual([]);
  });

  test("a node's address comes from the cluster, which takes Sys.Audit", async () => {
    const { ok, error, ssh, sim, connect } = await startSshLab({ version, env: { PVE_NODE_HOSTS: 'elm:127.0.0.2' } });
    for (const node of ['oak', 'elm', 'ash']) Object.assign(sim.node(node), { ip: '127.0.0.9' });
    await ok(NODE, HELLO);
    expect(await error(NODE, { ...HELLO, node: 'oal' })).toMatch(/^not_found: .*Did you mean oak/);
    const limited = await connect({ env: tokenEnv(sim, { '/vms': ['PVEVMAdmin'] }) });
    expect(await limited.error(NODE, HELLO)).toMatch(/^forbidden: .*PVE_NODE_HOSTS=oak:ADDRESS.*Sys\.Audit/);
    expect(ssh.calls().map((args) => args.at(-2))).toEqual(['127.0.0.9']);
  });
});

test('any arguments and input pass a real shell unchanged', { tags: 'slow' }, async () => {
  const { ok } = await startSshLab();
  const unit = fc.constantFrom(
    "'",
    '"',
    '\\',
    '\n',
    ' ',
    '$(echo x)',
    '`',
    '*',
    '~',
    '!',
    '#',
    ';',
    '-',
    '%',
    'é',
    '🎉',
    'a',
  );
  await fc.assert(
    fc.asyncProperty(fc.array(fc.string({ unit }), { maxLength: 4 }), fc.string({ unit }), async (args, input_data) => {
      const command = ['sh', '-c', 'for a do printf "<%s>" "$a"; done; cat', 'sh', ...args];
      const { stdout } = await ok(EXEC, { vmid: 210, command, input_data });
      expect(stdout).toBe(args.map((text) => `<${text}>`).join('') + input_data);
    }),
    { numRuns: 20 },
  );
});

test('the settings reach ssh, host keys are checked, and our secrets stay behind', async () => {
  const { ssh, connect, sim } = await startSshLab();
  const [key, known] = [join(ssh.here, 'my key'), join(ssh.here, '100% known')];
  for (const file of [key, known]) writeFileSync(file, '');
  vi.stubEnv('PVE_TOKEN_SECRET', sim.admin.tokenSecret);
  vi.stubEnv('SSH_AUTH_SOCK', join(ssh.here, 'agent'));
  ssh.install('sudo', '[ "$1" = -n ] && shift && echo "$1" >"${0%/bin/sudo}/sudo" && exec "$@"');
  const env = { PVE_SSH_USER: 'ops', PVE_SSH_PORT: '2222', PVE_SSH_KEY: key, PVE_SSH_KNOWN_HOSTS: known };
  const { ok } = await connect({ env });
  expect(await ok(EXEC, { vmid: 210, command: ['true'] })).toMatchObject({ exit_code: 0 });
  const [args = []] = ssh.calls();
  expect(args.slice(-7, -1)).toEqual(['-p', '2222', '-l', 'ops', '--', '127.0.0.2']);
  expect(args).toEqual(
    expect.arrayContaining([
      'BatchMode=yes',
      'StrictHostKeyChecking=yes',
      `IdentityFile="${key}"`,
      `UserKnownHostsFile="${ssh.here}/100%% known"`,
    ]),
  );
  expect(ssh.has('sudo')).toBe(true);
  expect(ssh.environment()).toContain('SSH_AUTH_SOCK=');
  expect(ssh.environment()).not.toMatch(/^PVE_/m);
});

test('ssh on Windows gets ProgramData if the host left it out', () => {
  expect(sshEnvironment({ SYSTEMDRIVE: 'D:', pve_password: 'x' }, 'win32')).toEqual({
    SYSTEMDRIVE: 'D:',
    ProgramData: 'D:\\ProgramData',
  });
  expect(sshEnvironment({}, 'win32')).toEqual({ ProgramData: 'C:\\ProgramData' });
  expect(sshEnvironment({ PROGRAMDATA: 'E:\\Data' }, 'win32')).toEqual({ PROGRAMDATA: 'E:\\Data' });
  expect(sshEnvironment({}, 'linux')).toEqual({});
});

test('settings that cannot be understood stop the start', async () => {
  const { sim, stateDir } = await startSshLab();
  const ssh = (env: object) =>
    readSettings({ ...envFor(sim, stateDir), PVE_SSH_ENABLED: '1', ...env }).clusters[0]?.ssh;
  expect([...(ssh({ PVE_NODE_HOSTS: 'a:::1, b:[::1]:23,c:localhost:24' })?.nodeHosts ?? [])]).toEqual([
    ['a', { name: '::1' }],
    ['b', { name: '::1', port: 23 }],
    ['c', { name: 'localhost', port: 24 }],
  ]);
  for (const [name, value] of [
    ['PVE_SSH_ENABLED', 'maybe'],
    ['PVE_SSH_USER', '-oProxyCommand'],
    ['PVE_SSH_PORT', '0'],
    ['PVE_SSH_KEY', join(stateDir, 'none')],
    ['PVE_NODE_HOSTS', 'oak'],
    ['PVE_NODE_HOSTS', 'oak:-v'],
  ] as const)
    expect(() => ssh({ [name]: value })).toThrow(`${name} cannot be used`);
});

describe('failures of SSH', () => {
  test.each([
    [
      'No ED25519 host key is known for x.\r\nHost key verification failed.',
      /^denied: .*host key is unknown.*ssh root@127/,
    ],
    [
      '@ WARNING: REMOTE HOST IDENTIFICATION HAS CHANGED! @\r\nHost key verification failed.',
      /^denied: .*key has changed/,
    ],
    ['root@127.0.0.1: Permission denied (publickey).', /^forbidden: .*refused the login as root/],
    ['ssh: connect to host 127.0.0.1 port 22: Connection refused', /^unreachable: the command did not run/],
    ['Connection to 127.0.0.1 closed by remote host.', /^outcome_unknown: .*connection dropped.*\nchange /],
  ])("%j is told from a command's own 255 with the same words", async (said, expected) => {
    const { ok, error, ssh } = await startSshLab();
    const command = `echo '${said}' >&2; exit 255`;
    expect(await ok(NODE, { node: 'oak', command })).toMatchObject({ exit_code: 255, stderr: `${said}\n` });
    ssh.before(command);
    expect(await error(NODE, HELLO)).toMatch(expected);
    expect(ssh.calls()).toHaveLength(2);
  });

  test('a drop after the start is outcome_unknown, whatever the command printed', async () => {
    const { error, ssh } = await startSshLab();
    ssh.before('sh -c "$line"; exit 255');
    const command = 'echo "Permission denied (publickey)." >&2';
    expect(await error(NODE, { node: 'oak', command })).toMatch(/^outcome_unknown: .*dropped before it ended/);
  });

  test.each([
    [`echo "container '210' not running!" >&2; exit 255`, /^conflict: the command did not run/],
    ['echo "sudo: a password is required" >&2; exit 1', /^forbidden: .*NOPASSWD/],
    ['echo "lxc-attach: failed" >&2; exit 1', /^failed: the command did not run.*lxc-attach/],
  ])("pct's own failure is no exit code of the command: %s", async (script, expected) => {
    const { ok, error, ssh } = await startSshLab();
    expect(await ok(EXEC, { vmid: 210, command: ['sh', '-c', 'exit 255'] })).toMatchObject({
      exit_code: 255,
      stderr: '',
    });
    expect(await ok(EXEC, { vmid: 210, command: ['no-such-program'] })).toMatchObject({ exit_code: 127 });
    ssh.install('pct', script);
    expect(await error(EXEC, { vmid: 210, command: ['true'] })).toMatch(expected);
  });

  test('a missing ssh and an overlong line say what to do', async () => {
    const { error, ssh } = await startSshLab();
    expect(await error(NODE, { node: 'oak', command: "'".repeat(40_000) })).toMatch(/^invalid_input: .*input_data/);
    vi.stubEnv('PATH', ssh.here);
    expect(await error(NODE, HELLO)).toMatch(/^failed: .*Install the OpenSSH client/);
  });
});

test('of much output, head and tail are kept, and pve_logs has them', async () => {
  const { ok } = await startSshLab();
  const result = await ok(NODE, { node: 'oak', command: 'seq 900000; seq 900000 >&2; exit 255' });
  expect(result).toMatchObject({ exit_code: 255, truncated: true });
  for (const stream of [result.stdout, result.stderr]) expect(stream).toMatch(/^1\n2\n.*\n900000\n$/s);
  expect(result.warnings.join()).toContain('256 KiB');
  expect((await ok('pve_logs', { handle: result.change, grep: '890123' })).lines).toEqual(['890123', 'stderr: 890123']);
});

describe('a command that outlasts the call', () => {
  async function started() {
    const lab = await startSshLab();
    const go = join(lab.ssh.here, 'go');
    const command = `while [ -d '${lab.ssh.here}' -a ! -f '${go}' ]; do sleep 0.02; done; echo over`;
    const args = { node: 'oak', command };
    const { status, handle } = await lab.ok(NODE, { ...args, timeout: 0 });
    expect(status).toBe('running');
    return { ...lab, args, handle, release: () => writeFileSync(go, '') };
  }

  test('gives a handle, and is not started again by a resend', async () => {
    const { ok, ssh, clock, sim, args, handle, release } = await started();
    // Lets time pass although ssh is running.
    clock.held = () => sim.held + 1;
    expect(await ok(NODE, args)).toMatchObject({ status: 'running', handle });
    clock.held = () => sim.held;
    release();
    expect(await ok('pve_wait', { handle })).toMatchObject({ status: 'done', stdout: 'over\n' });
    expect(ssh.calls()).toHaveLength(1);
  });

  test.each(['pve_wait', NODE])('is outcome_unknown to %s once its server has gone', async (tool) => {
    const { stop, connect, ssh, args, handle, release } = await started();
    await stop();
    release();
    const { error } = await connect();
    expect(await error(tool, tool === NODE ? args : { handle })).toMatch(/^outcome_unknown: .*server stopped/);
    expect(ssh.calls()).toHaveLength(1);
  });
});

describe('the guard', () => {
  test.each([
    [{ PVE_SSH_ENABLED: '' }, 'PVE_SSH_ENABLED', 'PVE_SSH_ENABLED'],
    [{ PVE_ALLOW_WRITES: 'false' }, 'PVE_ALLOW_WRITES', 'PVE_ALLOW_WRITES'],
    [{ PVE_DENY: 'exec' }, 'PVE_DENY', 'PVE_DENY'],
    [{ PVE_SCOPE: 'vmid:120' }, 'PVE_SCOPE', 'PVE_SCOPE'],
    [{ PVE_PROTECT: 'name:dns-*' }, 'PVE_PROTECT', 'PVE_PROTECT'],
    [{ PVE_DENY: 'destroy' }, 'PVE_DENY', undefined],
    [{ PVE_DENY: 'admin' }, 'PVE_DENY', undefined],
    [{ PVE_SCOPE: 'vmid:210' }, 'PVE_SCOPE', undefined],
  ])('%o removes the node tool; a container is judged as a guest', async (env, setting, containerSetting) => {
    const { tools, error, call, ssh } = await startSshLab({ env });
    expect(tools.map(({ name }) => name)).not.toContain(NODE);
    expect(await error(NODE, HELLO)).toMatch(new RegExp(`^denied: .*${setting}`));
    const { text } = await call(EXEC, { vmid: 210, command: ['true'] });
    expect(text).toMatch(new RegExp(containerSetting ? `^denied: .*${containerSetting}` : '^done'));
    expect(ssh.calls()).toHaveLength(containerSetting ? 0 : 1);
  });

  test('only PVE_CONFIRM=human asks, shows the whole line, and does not ask for a container', async () => {
    const asked: string[] = [];
    const person = (question: string) => {
      asked.push(question);
      return { action: 'decline' as const };
    };
    const { ok, connect, ssh } = await startSshLab();
    await (await connect({ person })).ok(NODE, HELLO);
    await ok(NODE, HELLO);
    const env = { PVE_CONFIRM: 'human' };
    const human = await connect({ env, person });
    await human.ok(EXEC, { vmid: 210, command: ['true'] });
    expect(asked).toEqual([]);
    const command = `echo ${'x'.repeat(500)}; echo last`;
    expect(await human.error(NODE, { node: 'oak', command })).toMatch(/^denied: the person did not confirm/);
    expect(asked).toEqual([expect.stringContaining(command)]);
    expect(await (await connect({ env })).error(NODE, HELLO)).toMatch(/^denied: .*PVE_CONFIRM=human/);
    expect(ssh.calls()).toHaveLength(3);
    const agreeing = await connect({ env, person: () => ({ action: 'accept', content: { confirm: true } }) });
    expect(await agreeing.ok(NODE, HELLO)).toMatchObject({ stdout: 'hello\n' });
  });

  test('a dry run, a pause and a stopped container start no ssh', async () => {
    const { ok, error, ssh, sim, stateDir } = await startSshLab();
    expect((await ok(NODE, { ...HELLO, dry_run: true })).plan).toEqual([
      { action: 'run "echo hello" as root on node oak (127.0.0.1)' },
    ]);
    sim.addGuest({ vmid: 211, name: 'off', node: 'elm', kind: 'lxc' });
    expect(await error(EXEC, { vmid: 211, command: ['true'] })).toMatch(/^conflict: .*stopped/);
    writeFileSync(join(stateDir, 'pause'), '');
    expect(await error(NODE, HELLO)).toMatch(/^denied: .*paused/);
    expect(await error(EXEC, { vmid: 210, command: ['true'] })).toMatch(/^denied: .*paused/);
    expect(ssh.calls()).toEqual([]);
  });

  test('a container that was replaced after the plan is not entered', async () => {
    const { error, ssh, sim } = await startSshLab();
    const before = () => {
      sim.removeGuest(210);
      sim.addGuest({ vmid: 210, name: 'dns-a', node: 'elm', kind: 'lxc', state: 'running' });
    };
    sim.fault({ path: /lxc\/210\/config$/, skip: 1, before });
    expect(await error(EXEC, { vmid: 210, command: ['true'] })).toMatch(/^conflict: .*replaced/);
    expect(ssh.calls()).toEqual([]);
  });

  test('a node in PVE_NODE_HOSTS is reached without the API, and its command cannot be undone', async () => {
    const { ok, error, sim } = await startSshLab();
    const { change } = await ok(NODE, { ...HELLO, node: 'OAK' });
    expect(sim.requests).toEqual([]);
    expect(await error('pve_undo', { change })).toContain('the command that was run on node oak');
  });

  test('demo mode never starts ssh, whatever the environment says', async () => {
    const ssh = fakeSsh();
    for (const [name, value] of Object.entries(ssh.env)) vi.stubEnv(name, value);
    const demo = await startDemoCluster();
    const service = new Service(demo.settings, { echo: () => {} });
    const client = await connectLocally(service.dispatcher());
    const onNode = await client.call(NODE, HELLO, () => {});
    const inContainer = await client.call(EXEC, { vmid: 210, command: ['echo', 'inside'] }, () => {});
    await client.close();
    await service.close();
    await demo.close();
    expect(onNode.text).toContain('does not emulate the shell of a node');
    expect(inContainer).toMatchObject({ failed: false, text: expect.stringContaining('inside') });
    expect(ssh.calls()).toEqual([]);
  });
});
