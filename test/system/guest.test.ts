import { createHash } from 'node:crypto';
import { PNG } from 'pngjs';
import { beforeAll, expect, test, vi } from 'vitest';
import { spawnServer } from '../support/binary.ts';
import { checkedSimulator, envFor, scratchFolder } from '../support/lab.ts';
import { PATIENCE_MS } from './guest/channel.ts';
import { type Machine, startMachine } from './guest/machine.ts';

const vmid = 120;
const KIB = 1024;
const EVERY_BYTE = Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
const PRINTABLE = EVERY_BYTE.subarray(0x20, 0x7f).toString();
const POLLING = { timeout: PATIENCE_MS, interval: 200 };

let machine: Machine;

beforeAll(async () => {
  machine = await startMachine();
  return () => machine.close();
});

function sha256(bytes: Buffer | string) {
  return createHash('sha256').update(bytes).digest('hex');
}

/** The same bytes on every run, without a pattern that could hide a misplaced part. */
function noise(length: number) {
  return createHash('shake256', { outputLength: length }).update('pve-mcp').digest();
}

async function connect(env: Record<string, string>) {
  const server = await spawnServer(env);
  /** Waits a call out, however slow the machine is. */
  async function finish(name: string, args: Record<string, unknown>) {
    let result = await server.ok(name, args);
    while (result.status === 'running') result = await server.ok('pve_wait', { handle: result.handle });
    return result;
  }
  const exec = (command: string[], more = {}) => finish('pve_agent_exec', { vmid, command, ...more });
  return {
    ...server,
    finish,
    exec,
    sh: (line: string) => exec(['sh', '-c', line]),
    file: (path: string, more = {}) => finish('pve_guest_file', { vmid, path, ...more }),
  };
}

/** A new cluster and server, around the one machine that all tests share. */
async function start({ boot = true } = {}) {
  const sim = await checkedSimulator();
  machine.attach(sim.guest(vmid));
  if (boot) await machine.boot();
  const env = envFor(sim, scratchFolder());
  const statuses = (endpoint: string) =>
    sim.requests.filter(({ path }) => path.endsWith(`/agent/${endpoint}`)).map(({ status }) => status);
  return { env, statuses, ...(await connect(env)) };
}

// This one comes first, since it boots the machine.
test('a command given before the guest has booted waits for the agent, and runs once', async () => {
  const { ok, finish, statuses } = await start({ boot: false });
  const command = ['sh', '-c', 'echo ran >>/root/boot; cat /root/boot; id -u'];
  const { handle } = await ok('pve_agent_exec', { vmid, command, timeout: 1 });
  await vi.waitFor(() => expect(statuses('get-osinfo')).toContain(500), POLLING);
  expect(statuses('exec')).toEqual([]);
  await machine.boot();
  expect(await finish('pve_wait', { handle })).toMatchObject({ status: 'done', exit_code: 0, stdout: 'ran\n0\n' });
});

test('awkward arguments arrive byte for byte', async () => {
  const { exec } = await start();
  const awkward = [
    ['two words', ' ', '', `it's "so"`, 'a\nb', 'end\n\n', '\t\r\x1b\x7f'],
    ['é', '日本語', 'Ελληνικά 🙂', '$HOME `id` $(id) *', '\\', '\\n\\c\\0101', '%s', '-n', PRINTABLE],
  ].flat();
  const { stdout } = await exec(['sh', '-c', 'cat /proc/$$/cmdline; :', ...awkward]);
  expect(Buffer.from(stdout, 'base64').toString().split('\0').slice(3, -1)).toEqual(awkward);
});

test('stdin arrives byte for byte, up to its limit, and ends', async () => {
  const { exec } = await start();
  for (const input_data of ['é日本語 🙂\r\n\0\x01 no final newline', 'ÿ'.repeat(32 * KIB), '', undefined]) {
    expect((await exec(['sha256sum'], { input_data })).stdout).toBe(`${sha256(input_data ?? '')}  -\n`);
  }
});

test('a command that ignores its stdin still gives its result', async () => {
  const { exec } = await start();
  expect(await exec(['echo', 'hi'], { input_data: 'x'.repeat(64 * KIB) })).toMatchObject({ stdout: 'hi\n' });
});

test('binary output comes as base64, beside text on the other stream', async () => {
  const { sh } = await start();
  const base64 = EVERY_BYTE.toString('base64');
  const result = await sh(`echo ${base64} | base64 -d; echo é日本語 >&2`);
  expect(result).toMatchObject({ stdout: base64, stdout_encoding: 'base64', stderr: 'é日本語\n', truncated: false });
  expect(result).not.toHaveProperty('stderr_encoding');
});

test('5 MiB of output keep their head, their tail and the exit code', async () => {
  const { sh, ok } = await start();
  const result = await sh(`seq 30000; yes filler | head -c ${5 * KIB * KIB}; echo; echo last; exit 7`);
  expect(result).toMatchObject({ exit_code: 7, truncated: true, stderr: '' });
  expect(result.stdout).toMatch(/^1\n2\n3\n.*\nlast\n$/s);
  expect(result.warnings).toContainEqual(expect.stringContaining('first and last 256 KiB'));
  expect((await ok('pve_logs', { handle: result.change, grep: '23456' })).lines).toEqual(['23456']);
});

test('a program that is missing or not executable is an exit code, with the reason', async () => {
  const { exec, sh } = await start();
  expect(await exec(['no-such-program'])).toMatchObject({
    exit_code: 127,
    stderr: expect.stringContaining('no-such-program: not found'),
  });
  await sh('echo text >/root/plain');
  expect(await exec(['/root/plain'])).toMatchObject({
    exit_code: 126,
    stderr: expect.stringContaining('Permission denied'),
  });
});

test('on a full disk commands still answer, and a write leaves the old file and no draft', async () => {
  const { sh, file } = await start();
  expect(await sh('echo old >/tmp/kept; cat /dev/zero >/tmp/filler')).toMatchObject({
    exit_code: 1,
    stderr: expect.stringContaining('No space left on device'),
  });
  const write = () => file('/tmp/kept', { action: 'write', content: 'new\n'.repeat(25 * KIB) });
  await expect(write()).rejects.toThrow(/failed: .*No space left on device.*The file is unchanged/);
  // Room for the first part, but not for the second.
  await sh('truncate -s 172k /tmp/filler');
  await expect(write()).rejects.toThrow(/failed: .*No space left on device.*The file is unchanged/);
  expect((await sh('cat /tmp/kept; ls -A /tmp; rm /tmp/*')).stdout).toBe('old\nfiller\nkept\n');
});

test.each([
  ['exit 0', 0],
  ['exit 3', 3],
  ['exit 255', 255],
  ['kill -TERM $$', 128 + 15],
  ['kill -KILL $$', 128 + 9],
])('%s gives exit code %i, and what was printed before', async (ending, exit_code) => {
  const { sh } = await start();
  expect(await sh(`echo out; echo err >&2; ${ending}`)).toMatchObject({ exit_code, stdout: 'out\n', stderr: 'err\n' });
});

test('a signal that kills the launcher is reported as a signal', async () => {
  const { sh } = await start();
  // The launcher is the ancestor whose parent is the agent, process 1.
  const result = await sh('p=$$; until read -r _ _ _ up _ </proc/$p/stat; [ $up = 1 ]; do p=$up; done; kill -KILL $p');
  expect(result.signal).toBe(9);
  expect(result).not.toHaveProperty('exit_code');
});

test('a command outlives its timeout and its server, and pve_wait in a new process gets the result', async () => {
  const first = await start();
  const line = 'echo ran >>/root/slow; until [ -e /root/go ]; do sleep 0.2; done; cat /root/slow; exit 4';
  const { status, handle } = await first.ok('pve_agent_exec', { vmid, command: ['sh', '-c', line], timeout: 1 });
  expect(status).toBe('running');
  await vi.waitFor(() => expect(first.statuses('exec-status')).toContain(200), POLLING);
  await first.kill();

  const second = await connect(first.env);
  expect(await second.ok('pve_wait', { handle, timeout: 1 })).toMatchObject({ status: 'running', handle });
  await second.exec(['touch', '/root/go']);
  expect(await second.finish('pve_wait', { handle })).toMatchObject({ status: 'done', exit_code: 4, stdout: 'ran\n' });
});

test('a binary file of 1 MiB is written and read back with the same hash', async () => {
  const { exec, file } = await start();
  const path = `/root/it's a 日本語 file`;
  const bytes = noise(KIB * KIB);
  await file(path, { action: 'write', content: bytes.toString('base64'), encoding: 'base64' });
  expect((await exec(['sha256sum', path])).stdout).toBe(`${sha256(bytes)}  ${path}\n`);

  const pages: Buffer[] = [];
  for (let offset = 0; offset !== undefined; ) {
    const page = await file(path, { offset });
    expect(page.size).toBe(bytes.length);
    pages.push(Buffer.from(page.content, page.encoding));
    offset = page.next_offset;
  }
  expect(sha256(Buffer.concat(pages))).toBe(sha256(bytes));
});

test('a page deep in a huge file is read without going through it, and a file in /proc has a size', async () => {
  const { sh, file } = await start();
  const offset = KIB ** 4;
  await sh(`truncate -s ${offset} /root/sparse; echo end >>/root/sparse`);
  expect(await file('/root/sparse', { offset })).toMatchObject({ size: offset + 4, content: 'end\n' });
  expect(await file('/proc/sys/kernel/ostype')).toMatchObject({ size: 6, content: 'Linux\n' });
  expect(await file('/proc/version', { offset: 6 })).toMatchObject({ content: expect.stringMatching(/^version /) });
});

test('a write through a link keeps the link, the owner and the mode', async () => {
  const { sh, file } = await start();
  await sh('cd /root; echo old >owned; chown 12:34 owned; chmod 640 owned; ln -s owned link');
  await file('/root/link', { action: 'write', content: 'né\n' });
  const { stdout } = await sh('cd /root; readlink link; stat -c "%u:%g %a" owned; cat owned');
  expect(stdout).toBe('owned\n12:34 640\nné\n');
});

test('a screenshot shows what the guest drew, in its place and colour', async () => {
  const { sh, client } = await start();
  await sh(String.raw`printf '\033[41m\033[2J\033[13H\033[44m\033[J\033[0m' >/dev/tty1`);
  await vi.waitFor(async () => {
    const { content } = await client.callTool({ name: 'pve_console', arguments: { vmid } });
    const [image = ''] = content.flatMap((part) => (part.type === 'image' ? part.data : []));
    const { width, height, data } = PNG.sync.read(Buffer.from(image, 'base64'));
    const lit = (y: number) => ['red', 'green', 'blue'].filter((_, at) => data.readUInt8(4 * (y * width + 360) + at));
    expect([width, height, lit(50), lit(350)]).toEqual([720, 400, ['red'], ['blue']]);
  }, POLLING);
});

test('typed text and keys create a file, with every character of the keyboard', async () => {
  const { exec, finish } = await start();
  const text = `cat >/root/typed\n${PRINTABLE}\nxy`;
  await finish('pve_console', { vmid, text, keys: ['backspace', 'enter', 'ctrl-d'] });
  await vi.waitFor(async () => expect((await exec(['cat', '/root/typed'])).stdout).toBe(`${PRINTABLE}\nx\n`), POLLING);
});
