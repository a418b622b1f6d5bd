// @module-tag slow
import { execFile } from 'node:child_process';
import { generateKeyPairSync } from 'node:crypto';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { get } from 'node:https';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { parseListen } from '../../../src/cli/serve.ts';
import { formatHost } from '../../../src/core/hosts.ts';
import { certificates } from '../../../src/sim/http/certificate.ts';
import { BINARY } from '../../support/binary.ts';
import {
  connectHttp,
  ERAS,
  httpCluster,
  INITIALIZE,
  LONG_TIMEOUT,
  metric,
  send,
  serveHere,
  spawnServe,
  tokenOf,
} from '../../support/http.ts';
import { type Env, scratchFolder } from '../../support/lab.ts';

const token = tokenOf('http');
const FULL_CLONE = { vmid: 'tpl-deb', name: 'web-b', full: true, timeout: 600 };

const run = (env: Env, ...args: string[]) =>
  promisify(execFile)(process.execPath, [BINARY, 'serve', ...args], {
    env: { PVE_CONFIG: devNull, ...env },
    timeout: 60_000,
  });
const failure = (words: string) => ({ code: 1, stderr: expect.stringContaining(words) });

test('--help needs no settings', async () => {
  expect((await run({}, '--help')).stdout).toContain('--listen HOST:PORT');
});

test('only a demo on loopback goes without a login', async () => {
  const { sim, env } = await httpCluster('');
  const open = { ...env, PVE_HTTP_TOKEN: undefined };
  await expect(run(open)).rejects.toMatchObject(failure('never starts without a login'));
  await expect(run({}, '--demo', '--listen', '0.0.0.0:0')).rejects.toMatchObject(failure('Set PVE_HTTP_TOKEN'));
  await expect(run({ PVE_HTTP_URL: 'https://example.com' }, '--demo')).rejects.toMatchObject(
    failure('Set PVE_HTTP_TOKEN'),
  );

  const { ok } = await connectHttp((await spawnServe(open, '--demo')).url);
  expect(await ok('pve_list')).toMatchObject({ total: 5 });
  expect(sim.requests).toEqual([]);
  expect(await send((await spawnServe(env, '--demo')).url, { body: INITIALIZE })).toMatchObject({ status: 401 });
});

test('a port in use is named', async () => {
  const { env } = await httpCluster();
  const { host } = new URL((await serveHere(env)).url);
  await expect(run(env, '--listen', host)).rejects.toMatchObject(failure(`${host}: the port is in use`));
});

test.each([
  [{ PVE_HTTP_TOKEN: 'two words' }, 'PVE_HTTP_TOKEN cannot be used'],
  [{ PVE_HTTP_TOKEN: tokenOf('ann') }, 'also the token of [callers.ann]'],
  [{ PVE_HTTP_URL: 'mcp.example.com' }, 'PVE_HTTP_URL cannot be used: expected a URL'],
  [{ PVE_HTTP_ORIGINS: 'https://*.example.com' }, 'without wildcards'],
  [{ PVE_HTTP_CERT: 'package.json' }, 'holds no PEM certificate'],
  [{ PVE_OAUTH_ISSUER: 'http://id.example.com' }, 'expected https://'],
  [{ PVE_OAUTH_ISSUER: 'https://id.example.com' }, 'admits nobody'],
  [{ PVE_OAUTH_AUDIENCE: 'pve' }, 'needs PVE_OAUTH_ISSUER'],
])('%j stops the start', async (settings, words) => {
  await expect(serveHere({ ...(await httpCluster()).env, ...settings })).rejects.toThrow(words);
});

test('--listen reads every address that can be written, and names what it cannot', () => {
  const host = fc.record({ name: fc.oneof(fc.ipV4(), fc.ipV6(), fc.domain()), port: fc.nat(65_535) });
  fc.assert(
    fc.property(host, (given) => {
      expect(parseListen(formatHost(given))).toEqual(given);
    }),
  );
  for (const text of ['', '8420', 'localhost', 'a:65536', '::1:80', '[a]:80', 'http://a:80'])
    expect(() => parseListen(text)).toThrow('takes HOST:PORT');
});

test('it serves TLS itself', async () => {
  const [{ env }, { caPem, leafPem, leafKey }] = await Promise.all([httpCluster(), certificates()]);
  const folder = scratchFolder();
  const [PVE_HTTP_CERT, PVE_HTTP_KEY] = [join(folder, 'cert'), join(folder, 'key')];
  writeFileSync(PVE_HTTP_KEY, leafKey);
  writeFileSync(PVE_HTTP_CERT, caPem);
  await expect(serveHere({ ...env, PVE_HTTP_CERT })).rejects.toThrow('Set both');
  await expect(serveHere({ ...env, PVE_HTTP_CERT, PVE_HTTP_KEY })).rejects.toThrow('cannot be used together');

  writeFileSync(PVE_HTTP_CERT, leafPem);
  const { privateKey } = generateKeyPairSync('ed25519');
  for (const [lock, words] of [
    [{}, 'the key is not that of'],
    [{ cipher: 'aes-128-cbc', passphrase: 'abcd' }, 'has a passphrase'],
  ] as const) {
    writeFileSync(PVE_HTTP_KEY, privateKey.export({ type: 'pkcs8', format: 'pem', ...lock }));
    await expect(serveHere({ ...env, PVE_HTTP_CERT, PVE_HTTP_KEY })).rejects.toThrow(words);
  }

  writeFileSync(PVE_HTTP_KEY, leafKey);
  const { url } = await serveHere({ ...env, PVE_HTTP_CERT, PVE_HTTP_KEY });
  const [response] = await once(get(new URL('/healthz', url), { ca: caPem, agent: false }), 'response');
  expect(response.resume().statusCode).toBe(200);
});

test('the metrics count calls, and no text of a client becomes a label', async () => {
  const { url } = await serveHere((await httpCluster()).env);
  const { ok, error, client } = await connectHttp(url, token);
  await ok('pve_list');
  await error('pve_guest', { vmid: 'chosen' });
  await expect(client.callTool({ name: 'chosen' })).rejects.toThrow();
  await send(new URL('/chosen', url));

  expect(await metric(url, 'pve_mcp_sessions')).toBe(1);
  const { text } = await send(new URL('/metrics', url), { token });
  expect(text).not.toContain('chosen');
  const lines = text.trimEnd().split('\n');
  for (const line of lines) expect(line).toMatch(/^(# (HELP|TYPE) \w+ .+|\w+(\{(\w+="[^"]+",?)+\})? [\d.e-]+)$/);
  expect(lines).toEqual(
    expect.arrayContaining([
      'pve_mcp_tool_calls_total{tool="pve_list",outcome="done"} 1',
      'pve_mcp_tool_calls_total{tool="pve_guest",outcome="not_found"} 1',
      'pve_mcp_tool_call_seconds_bucket{tool="pve_list",le="+Inf"} 1',
      'pve_mcp_http_requests_total{path="other",status="404"} 1',
    ]),
  );
});

test("a rejection that nobody awaits is logged, and ends nobody's calls", async () => {
  const slip = join(scratchFolder(), 'slip.cjs');
  writeFileSync(slip, "process.on('SIGUSR2', () => void Promise.reject(new Error('a slip')));");
  const { url, logs, signal } = await spawnServe({ ...(await httpCluster()).env, NODE_OPTIONS: `--require ${slip}` });
  void signal('SIGUSR2');
  await vi.waitFor(
    () => expect(logs().at(-1)).toMatchObject({ event: 'fault', message: 'Error: a slip' }),
    LONG_TIMEOUT,
  );
  await (await connectHttp(url, token)).ok('pve_list');
});

test('on SIGTERM, a call in flight ends, and new ones are turned away', async () => {
  const { sim, env, writes } = await httpCluster();
  sim.timings.fullClone = 1500;
  const { url, logs, signal } = await spawnServe(env);
  const clone = (await connectHttp(url, token)).ok('pve_clone', FULL_CLONE);
  await vi.waitFor(() => expect(writes(/clone$/)).toHaveLength(1), LONG_TIMEOUT);

  const exit = signal('SIGTERM');
  await vi.waitFor(() => expect(send(new URL('/healthz', url))).rejects.toThrow('ECONNREFUSED'), LONG_TIMEOUT);
  expect(await clone).toMatchObject({ status: 'done', vmid: 100 });
  expect(await exit).toBe(0);
  expect(logs().at(-1)).toMatchObject({ event: 'stopped' });
  expect(logs()).toContainEqual(expect.objectContaining({ event: 'http', tool: 'pve_clone', outcome: 'done' }));
  for (const secret of [token, sim.admin.tokenSecret]) expect(JSON.stringify(logs())).not.toContain(secret);
});

test.each(ERAS)('every call that outlasts the stop gets an answer (%s)', async (era) => {
  const { sim, env, writes } = await httpCluster();
  sim.timings.fullClone = 600_000;
  const { url, stop } = await serveHere(env);
  const { ok } = await connectHttp(url, token, { era });
  const { handle } = await ok('pve_clone', { ...FULL_CLONE, timeout: 0 });
  const ofJob = ok('pve_wait', { handle, timeout: 600 });
  const ofTask = ok('pve_wait', { handle: sim.tasks.at(-1)?.upid, timeout: 600 }).catch(String);
  await vi.waitFor(async () => expect(await metric(url, 'pve_mcp_calls_in_flight')).toBe(2), LONG_TIMEOUT);

  await stop();
  expect(await ofJob).toMatchObject({ status: 'interrupted', handle });
  expect(await ofTask).toMatch(/server stopped during this call|unreachable/);
  const next = await connectHttp((await serveHere(env)).url, token, { era });
  expect(await next.ok('pve_wait', { handle, timeout: 0 })).toMatchObject({ status: 'running' });
  expect(writes(/clone$/)).toHaveLength(1);
});
