import { readdirSync, readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test, vi } from 'vitest';
import { MAX_FILE_BYTES } from '../../../src/features/commands/guest-file/write.ts';
import { LIMITS } from '../../../src/mcp/http/limits.ts';
import { JsonMeter } from '../../../src/mcp/message-limits.ts';
import {
  begin,
  connectHttp,
  ERAS,
  httpCluster,
  INITIALIZE,
  LONG_TIMEOUT,
  metric,
  openSession,
  rpc,
  send,
  serveHere,
  spawnServe,
  tokenOf,
} from '../../support/http.ts';

const token = tokenOf('ann');
const refusal = (status: number, words: string) => ({ status, text: expect.stringContaining(words) });

test('with a heap of 256 MB, huge bodies are refused, and the largest file is taken', { tags: 'slow' }, async () => {
  const { env } = await httpCluster();
  const { url } = await spawnServe({ ...env, NODE_OPTIONS: '--max-old-space-size=256' });
  const body = Buffer.alloc(100_000_000, 'a').fill('"', 0, 1);
  const chunked = { 'transfer-encoding': 'chunked' };

  expect(await send(url, { token, body })).toMatchObject(refusal(413, 'over the limit'));
  expect(await send(url, { token, body, headers: chunked })).toMatchObject(refusal(413, 'over the limit'));
  expect(await send(url, { body })).toMatchObject({ status: 401 });
  expect(await send(url, { token, body: `[${'{},'.repeat(10_000_000)}0]` })).toMatchObject(refusal(400, 'values'));
  expect(await send(url, { token, body: '['.repeat(1_000_000) })).toMatchObject(refusal(400, 'nested'));

  const content = body.toString('base64', 0, MAX_FILE_BYTES);
  const write = { vmid: 'web-a', path: '/big', action: 'write', content, encoding: 'base64', dry_run: true };
  for (const era of ERAS) {
    const { ok } = await connectHttp(url, token, { era });
    expect(await ok('pve_guest_file', write)).toMatchObject({ status: 'planned' });
  }
});

test.each([
  ['', 'not JSON'],
  ['{"jsonrpc":', 'not JSON'],
  [Buffer.from([0x22, 0xff, 0x22]), 'not UTF-8'],
  ['null', 'jsonrpc'],
  ['[]', 'jsonrpc'],
  ['{"id":1}', 'jsonrpc'],
])('the body %j is a bad request', async (body, words) => {
  const { url } = await serveHere((await httpCluster()).env);
  expect(await send(url, { token, body, session: await openSession(url, token) })).toMatchObject(refusal(400, words));
});

test('the gauge measures any JSON, however it is cut up', () => {
  const parts = (value: unknown) => (typeof value === 'object' && value ? Object.values(value) : undefined);
  const depth = (value: unknown): number => (parts(value) ? 1 + Math.max(0, ...(parts(value) ?? []).map(depth)) : 0);
  const count = (value: unknown): number =>
    parts(value)
      ? 1 +
        Math.max(
          1,
          (parts(value) ?? []).map(count).reduce((a, b) => a + b, 0),
        )
      : 1;
  const stringUnit = fc.constantFrom(...'"\\,[]{}aé'.split(''));
  fc.assert(
    fc.property(fc.jsonValue({ stringUnit }), fc.integer({ min: 1, max: 9 }), (value, step) => {
      const [bytes, gauge] = [Buffer.from(JSON.stringify(value)), new JsonMeter()];
      for (let at = 0; at < bytes.length; at += step) gauge.add(bytes.subarray(at, at + step));
      expect([gauge.deepest, gauge.values]).toEqual([depth(value), count(value)]);
    }),
  );
});

async function withLongClone(limits: Parameters<typeof serveHere>[1]) {
  const { sim, env } = await httpCluster();
  sim.timings.fullClone = 600_000;
  const { url } = await serveHere(env, limits);
  const who = { token, session: await openSession(url, token) };
  const clone = { vmid: 'tpl-deb', name: 'web-b', full: true, timeout: 600 };
  const wait = (id: number, padding = '') =>
    begin(url, {
      ...who,
      body: JSON.stringify({ ...rpc('tools/call', { name: 'pve_clone', arguments: clone }), id }) + padding,
    });
  const inFlight = (calls: number) =>
    vi.waitFor(async () => expect(await metric(url, 'pve_mcp_calls_in_flight')).toBe(calls), LONG_TIMEOUT);
  return { url, who, wait, inFlight };
}

test('a caller at its limit of calls is refused, can still cancel, and holds up nobody else', async () => {
  const { url, who, wait, inFlight } = await withLongClone({ callsPerCaller: 2 });
  const [first] = [await wait(11), await wait(12)];
  expect(await send(url, { ...who, body: rpc('ping') })).toMatchObject({
    ...refusal(429, 'limit of 2 calls'),
    headers: { 'retry-after': '5' },
  });
  await expect(connectHttp(url, token, { era: 'modern' })).rejects.toThrow();
  await (await connectHttp(url, tokenOf('bob'))).ok('pve_list');

  await send(url, { ...who, body: { jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 12 } } });
  await inFlight(1);
  expect(await send(url, { ...who, body: [rpc('ping'), { ...rpc('ping'), id: 2 }] })).toMatchObject({ status: 429 });
  expect(await send(url, { ...who, body: rpc('ping') })).toMatchObject({ status: 200 });
  first.destroy();
  await inFlight(0);
  expect(await metric(url, 'pve_mcp_refusals_total{reason="too_many_calls"}')).toBeGreaterThan(2);
});

test('large bodies wait their turn, and small ones never do', async () => {
  const { url, who, wait, inFlight } = await withLongClone({ heldBytes: 3000, smallBodyBytes: 1000 });
  const large = { ...who, body: JSON.stringify(rpc('ping')).padEnd(2000) };
  const held = await wait(11, ' '.repeat(2800));
  expect(await send(url, large)).toMatchObject(refusal(503, 'large requests'));
  expect(await send(url, { ...who, body: JSON.stringify(rpc('ping')).padEnd(900) })).toMatchObject({ status: 200 });
  held.destroy();
  await inFlight(0);
  expect(await send(url, large)).toMatchObject({ status: 200 });
});

function idleFor(stateDir: string, ms: number) {
  const then = new Date(Date.now() - ms - 1000);
  for (const name of readdirSync(join(stateDir, 'sessions'))) utimesSync(join(stateDir, 'sessions', name), then, then);
}

test("sessions that clients have left behind give way to their caller's new ones, the oldest first", async () => {
  const { env, stateDir } = await httpCluster();
  const { url } = await serveHere(env, { sessionsPerCaller: 2 });
  const leftBehind = async (token: string) => {
    const { client, transport } = await connectHttp(url, token);
    const session = transport.sessionId;
    await client.close();
    return async () => (await send(url, { token, session, body: rpc('ping') })).status;
  };
  const pings = [await leftBehind(tokenOf('bob')), await leftBehind(token), await leftBehind(token)];
  idleFor(stateDir, LIMITS.sessionSpareMs);
  await connectHttp(url, token);
  expect(await Promise.all(pings.map((ping) => ping()))).toEqual([200, 404, 200]);
});

test('sessions are limited for each caller and in all, and idle ones expire', async () => {
  const { env, stateDir } = await httpCluster();
  const { url } = await serveHere(env, { sessions: 3, sessionsPerCaller: 2 });
  const open = (caller: string) => send(url, { token: tokenOf(caller), body: INITIALIZE });
  const [ended, idle] = [await openSession(url, token), await openSession(url, token)];
  expect(await open('ann')).toMatchObject(refusal(429, 'You have reached the limit of 2 sessions'));
  expect(await open('bob')).toMatchObject({ status: 200 });
  expect(await open('bob')).toMatchObject(refusal(429, 'its limit of 3 sessions'));
  await send(url, { token, session: ended, method: 'DELETE' });
  expect(await open('bob')).toMatchObject({ status: 200 });

  idleFor(stateDir, LIMITS.sessionIdleMs);
  expect(await send(url, { token, session: idle, body: rpc('ping') })).toMatchObject(refusal(404, 'initialize'));
  expect(await open('ann')).toMatchObject({ status: 200 });
  expect(readdirSync(join(stateDir, 'sessions'))).toHaveLength(3);

  const wordy = rpc('initialize', { ...INITIALIZE.params, clientInfo: { name: 'a'.repeat(5000), version: '0' } });
  expect(await send(url, { token, body: wordy })).toMatchObject(refusal(413, 'capabilities'));
});

test('the manual gives the limits', () => {
  const table = readFileSync('docs/reference/http.md', 'utf8').split('## Limits')[1]?.split('\n## ')[0] ?? '';
  const figures = [...table.matchAll(/^\|[^|]+\| ([\d,]+)(?: (\w+))? \|/gm)];
  const units: Record<string, number> = { KiB: 2 ** 10, MiB: 2 ** 20, minutes: 60_000, hours: 3_600_000 };
  const { smallBodyBytes: _small, drainMs: _drain, ...listed } = LIMITS;
  expect(figures.map(([, figure = '', unit = '']) => Number(figure.replace(',', '')) * (units[unit] ?? 1))).toEqual(
    Object.values(listed),
  );
});
