import { existsSync, readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { checkedSimulator, envFor, scratchFolder } from '../support/lab.ts';
import { LONG_TIMEOUT } from './peers/programs.ts';
import { startSshd } from './peers/sshd.ts';

const CONTAINER = 210;

/** Ends when the test makes the file `go`, or removes its folder. */
const HOLD = 'echo ran >>~/started; while [ -d ~ -a ! -f ~/go ]; do sleep 0.05; done';

async function start() {
  const [sshd, sim] = [await startSshd(), await checkedSimulator()];
  const { ok } = await spawnServer({ ...envFor(sim, scratchFolder()), ...sshd.env });
  const finished = async (name: string, args: Record<string, unknown>) => {
    let result = await ok(name, args);
    while (result.status === 'running') result = await ok('pve_wait', { handle: result.handle });
    return result;
  };
  const onNode = (command: string, input_data?: string) =>
    finished('pve_node_ssh', { node: 'oak', command, input_data });
  const inContainer = (command: string[], input_data?: string) =>
    finished('pve_agent_exec', { vmid: CONTAINER, command, input_data });
  const hasStarted = () =>
    vi.waitFor(() => expect(readFileSync(sshd.at('started'), 'utf8')).toBe('ran\n'), LONG_TIMEOUT);
  return { sshd, ok, finished, onNode, inContainer, hasStarted };
}

test("a line gives its code and streams, without sshd's banner", async () => {
  const { onNode } = await start();
  expect(await onNode('tr a-z A-Z; [[ $SSH_CONNECTION ]] && echo err >&2; exit 3', '\n~.\nsecret ✓')).toMatchObject({
    status: 'done',
    exit_code: 3,
    stdout: '\n~.\nSECRET ✓',
    stderr: 'err\n',
  });
  expect(await onNode(String.raw`printf '\0\377\r\n'`)).toMatchObject({
    stdout: 'AP8NCg==',
    stdout_encoding: 'base64',
  });
  expect(await onNode('no-such-program')).toMatchObject({ exit_code: 127 });
  expect(await onNode('kill -KILL $$')).toMatchObject({ exit_code: 137 });
});

test('megabytes pass in both directions, and input may stay unread', async () => {
  const { onNode } = await start();
  const input = 'x'.repeat(3_000_000);
  expect(await onNode('wc -c', input)).toMatchObject({ stdout: '3000000\n' });
  expect(await onNode('true', input)).toMatchObject({ exit_code: 0 });
  const result = await onNode('seq 900000; seq 900000 >&2; exit 255');
  expect(result).toMatchObject({ exit_code: 255, truncated: true });
  for (const stream of [result.stdout, result.stderr]) expect(stream).toMatch(/^1\n2\n.*\n900000\n$/s);
});

test('any arguments and input pass through pct to the command unchanged', async () => {
  const { sshd, inContainer } = await start();
  const pieces = ['$(echo x)', '$HOME', '{a,b}', '%h', '🎉', ...'\'"\\\n\t `*~!#;&|<-éa'.split('')];
  const word = fc.string({ unit: fc.constantFrom(...pieces) });
  await fc.assert(
    fc.asyncProperty(fc.array(word, { maxLength: 8 }), word, async (args, input) => {
      const command = ['sh', '-c', 'for a do printf "<%s>" "$a"; done; cat', 'sh', ...args];
      const { stdout } = await inContainer(command, input);
      expect(stdout).toBe(args.map((text) => `<${text}>`).join('') + input);
      expect(sshd.pctArguments().slice(0, 3)).toEqual(['exec', `${CONTAINER}`, '--']);
    }),
    { numRuns: 20, examples: [[['', ...pieces], pieces.join('')]] },
  );
});

test('the longest allowed command fits', async () => {
  const { onNode } = await start();
  expect(await onNode(`x=${'x'.repeat(129_950)}; echo \${#x}`)).toMatchObject({ stdout: '129950\n' });
});

test("a container's file is written and read exactly", async () => {
  const { sshd, finished } = await start();
  const bytes = Buffer.from(Array.from({ length: 4096 }, (_, index) => index % 256));
  const file = { vmid: CONTAINER, path: sshd.at("it's $a file") };
  const content = bytes.toString('base64');
  await finished('pve_guest_file', { ...file, action: 'write', encoding: 'base64', content });
  expect(readFileSync(file.path)).toEqual(bytes);
  expect(await finished('pve_guest_file', file)).toMatchObject({ size: 4096, content });
});

test("the user's configuration adds no terminal, command, secret or host key", async () => {
  const { sshd, onNode } = await start();
  const known = () => readFileSync(sshd.env.PVE_SSH_KNOWN_HOSTS, 'utf8');
  const before = known();
  sshd.configureClient('RequestTTY force', 'RemoteCommand echo other', 'SendEnv PVE_*', 'UpdateHostKeys yes');
  expect(await onNode('tty; env | grep ^PVE_')).toMatchObject({ stdout: 'not a tty\n', stderr: '' });
  expect(known()).toBe(before);
});

type Sshd = Awaited<ReturnType<typeof startSshd>>;

test.each<[string, (sshd: Sshd) => unknown, RegExp]>([
  ['an unknown host key', (sshd) => sshd.trust(), /"denied: .*host key is unknown/],
  ['a changed host key', (sshd) => sshd.trust(sshd.newKey('old').publicKey), /"denied: .*host key has changed/],
  ['a refused login', (sshd) => sshd.write('authorized'), /"forbidden: .*refused the login/],
  ['a closed port', (sshd) => sshd.stop(), /"unreachable: the command did not run/],
  ['a broken configuration', (sshd) => sshd.configureClient('Nonsense yes'), /"failed: .*own configuration/],
])('%s is an error of its own, and nothing runs', async (_, spoil, expected) => {
  const { sshd, onNode, inContainer } = await start();
  sshd.configureClient('StrictHostKeyChecking no', 'LogLevel QUIET');
  await spoil(sshd);
  await expect(onNode('touch ~/started')).rejects.toThrow(expected);
  await expect(inContainer(['touch', sshd.at('started')])).rejects.toThrow(expected);
  expect(existsSync(sshd.at('started'))).toBe(false);
});

test("a command's own 255 is its exit code, even with ssh's words", async () => {
  const { onNode, inContainer } = await start();
  const line = 'echo "Host key verification failed." >&2; exit 255';
  const expected = { status: 'done', exit_code: 255, stderr: 'Host key verification failed.\n' };
  expect(await onNode(line)).toMatchObject(expected);
  expect(await inContainer(['sh', '-c', line])).toMatchObject(expected);
});

test('a dropped connection is outcome_unknown, and the command is not sent again', async () => {
  const { sshd, onNode, hasStarted } = await start();
  await Promise.all([
    expect(onNode(HOLD)).rejects.toThrow(/"outcome_unknown: .*connection dropped/),
    hasStarted().then(sshd.cut),
  ]);
  expect(sshd.connections()).toBe(1);
});

test('a command that outlasts the call is collected by pve_wait', async () => {
  const { sshd, ok, finished, hasStarted } = await start();
  const { status, handle } = await ok('pve_node_ssh', { node: 'oak', command: `${HOLD}; echo over`, timeout: 0 });
  expect(status).toBe('running');
  await hasStarted();
  sshd.write('go');
  expect(await finished('pve_wait', { handle })).toMatchObject({ exit_code: 0, stdout: 'over\n' });
  expect(sshd.connections()).toBe(1);
});
