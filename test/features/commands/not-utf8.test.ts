import { expect, test } from 'vitest';
import { startLab } from '../../support/lab.ts';
import { startSshLab } from '../../support/ssh.ts';
import { allStored } from '../../support/state-files.ts';

const EXEC = 'pve_agent_exec';
const bytes = (text: string) => Buffer.from(text, 'latin1');
const GERMAN = bytes('Ethernet-Adapter: Ger\x84t bereit\r\n');
const READABLE = 'Ethernet-Adapter: Ger\ufffdt bereit\r\n';
const BOTH = { stdout: GERMAN.toString('base64'), stdout_encoding: 'base64', stdout_text: READABLE };

test('output that is not UTF-8 can be read beside its base64, also for a selector, pve_wait and pve_logs', async () => {
  const { call, confirmed, ok, sim } = await startLab();
  for (const vmid of [120, 130]) sim.guest(vmid).programs.ipconfig = () => ({ stdout: GERMAN, stderr: bytes('\xff!') });
  const { data, text } = await call(EXEC, { vmid: 120, command: ['ipconfig'] });
  expect(data).toMatchObject({ ...BOTH, stderr_text: '\ufffd!', truncated: false });
  expect(text).toContain(READABLE);
  expect(text).toContain(BOTH.stdout);
  expect(await ok('pve_wait', { handle: data.change })).toMatchObject(BOTH);
  expect((await ok('pve_logs', { handle: data.change })).lines).toContainEqual(expect.stringContaining('Ger\ufffdt'));

  const several = await confirmed(EXEC, { vmid: 'tag:prod type:vm', command: ['ipconfig'] });
  expect(several.data.results).toMatchObject([BOTH, BOTH]);
  expect(several.text).toContain(READABLE);
});

test('the same holds over SSH, on a node and in a container', async () => {
  const { ok } = await startSshLab();
  const format = String.raw`Ethernet-Adapter: Ger\204t bereit\r\n`;
  expect(await ok('pve_node_ssh', { node: 'oak', command: `printf '${format}'` })).toMatchObject(BOTH);
  expect(await ok(EXEC, { vmid: 210, command: ['printf', format] })).toMatchObject(BOTH);
});

test('our secret is in neither the text nor the base64, even with an escape inside it', async () => {
  const { ok, sim, stateDir } = await startLab();
  const secret = sim.admin.tokenSecret;
  sim.guest(120).programs.leak = () => ({
    stdout: bytes(`\x84 ${secret}`),
    stderr: bytes(`\xe4 ${secret.replace('-', '\x1b[1m-')}`),
  });
  sim.guest(120).programs.wide = () => ({ stdout: Buffer.from(secret, 'utf16le') });
  expect(await ok(EXEC, { vmid: 120, command: ['leak'] })).toMatchObject({
    stdout: bytes('\x84 [redacted]').toString('base64'),
    stdout_text: '\ufffd [redacted]',
    stderr: bytes('\xe4 [redacted]').toString('base64'),
    stderr_text: '\ufffd [redacted]',
  });
  expect(await ok(EXEC, { vmid: 120, command: ['wide'] })).not.toHaveProperty('stdout_text');
  expect(allStored(stateDir)).not.toContain(secret);
});

test('if both do not fit, text keeps the room, and data with a NUL leaves it to the base64', async () => {
  const { ok, sim } = await startLab();
  const data = Buffer.alloc(12_000, bytes('ab\0\xff'));
  sim.guest(120).programs.long = () => ({ stdout: Buffer.concat(Array.from({ length: 380 }, () => GERMAN)) });
  sim.guest(120).programs.dump = () => ({ stdout: data });
  expect(await ok(EXEC, { vmid: 120, command: ['long'] })).toMatchObject({
    stdout_text: READABLE.repeat(380),
    truncated: true,
  });
  expect(await ok(EXEC, { vmid: 120, command: ['dump'] })).toMatchObject({
    stdout: data.toString('base64'),
    stdout_text: expect.stringMatching(/^ab\ufffd\ufffdab/),
    truncated: false,
  });
});

test("each page of a file that is not UTF-8 has the text of just that page's bytes", async () => {
  const { call, ok, sim } = await startLab();
  const file = { vmid: 120, path: '/etc/motd' };
  const whole = Buffer.concat(Array.from({ length: 700 }, () => GERMAN));
  sim.guest(120).files.set(file.path, whole);
  const pages = [];
  for (let offset = 0; offset !== undefined; offset = pages.at(-1).next_offset) {
    const { data, text } = await call('pve_guest_file', { ...file, offset });
    expect(text).toContain(READABLE);
    pages.push(data);
  }
  expect(pages.length).toBeGreaterThan(1);
  expect(pages.map(({ content_text }) => content_text).join('')).toBe(READABLE.repeat(700));
  expect(Buffer.concat(pages.map(({ content }) => Buffer.from(content, 'base64'))).equals(whole)).toBe(true);
  expect(await ok('pve_guest_file', { ...file, encoding: 'base64' })).not.toHaveProperty('content_text');
});
