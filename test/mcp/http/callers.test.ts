// @module-tag slow
import { describe, expect, test, vi } from 'vitest';
import {
  callerTable,
  connectHttp,
  ERAS,
  httpCluster,
  INITIALIZE,
  openSession,
  rpc,
  send,
  serveHere,
  tokenOf,
} from '../../support/http.ts';

const token = tokenOf('ann');

test('without a known token, nothing but /healthz answers', async () => {
  const { sim, env } = await httpCluster();
  const { url, logs } = await serveHere(env);
  const hash = /"(\w{64})"/.exec(callerTable('ann'))?.[1];
  for (const authorization of ['', 'Bearer', `Basic ${token}`, `Bearer ${token}x`, `Bearer ${hash}`]) {
    for (const [path, body] of [
      ['/mcp', INITIALIZE],
      [`/mcp?access_token=${token}`, INITIALIZE],
      ['/metrics'],
    ] as const) {
      const { status, headers } = await send(new URL(path, url), { headers: { authorization }, body });
      expect([status, headers['www-authenticate']]).toEqual([401, expect.stringMatching(/^Bearer realm/)]);
    }
  }
  expect(await send(new URL(`/${token}`, url))).toMatchObject({ status: 404 });
  expect(await send(new URL('/healthz', url))).toMatchObject({ status: 200, text: '{"status":"ok"}' });
  expect(sim.requests).toEqual([]);
  expect(logs()).toContainEqual(
    expect.objectContaining({ level: 'warn', status: 401, reason: 'bad_token', from: '127.0.0.1' }),
  );
  expect(JSON.stringify(logs())).not.toContain(token);
});

test('Host and Origin are checked', async () => {
  const { env } = await httpCluster();
  const { url } = await serveHere({
    ...env,
    PVE_HTTP_URL: 'https://MCP.example.com/',
    PVE_HTTP_ORIGINS: 'https://chat.example.com/app',
  });
  const cases: [Record<string, string>, number][] = [
    [{ host: 'mcp.example.com' }, 200],
    [{ host: 'localhost:9' }, 200],
    [{ host: '[::1]:9' }, 200],
    [{ host: 'other.example.com' }, 403],
    [{ host: 'other.example.com', origin: 'http://other.example.com' }, 403],
    [{ host: '127.0.0.1.example.com' }, 403],
    [{ origin: new URL(url).origin }, 200],
    [{ origin: 'https://mcp.example.com' }, 200],
    [{ origin: 'https://chat.example.com' }, 200],
    [{ origin: 'http://chat.example.com' }, 403],
    [{ origin: 'http://127.0.0.1:9' }, 403],
    [{ origin: 'null' }, 403],
  ];
  for (const [headers, status] of cases)
    expect([headers, (await send(url, { token, headers, body: INITIALIZE })).status]).toEqual([headers, status]);

  const asking = { origin: 'https://chat.example.com', 'access-control-request-headers': 'authorization' };
  expect(await send(url, { method: 'OPTIONS', headers: asking })).toMatchObject({
    status: 204,
    headers: { 'access-control-allow-origin': asking.origin, 'access-control-allow-headers': 'authorization' },
  });
});

test("one caller cannot use or end another's session", async () => {
  const { url } = await serveHere((await httpCluster()).env);
  const session = await openSession(url, token);
  const unknown = await send(url, { token, session: 'none', body: rpc('ping') });
  for (const other of [tokenOf('bob'), tokenOf('http')]) {
    expect(await send(url, { token: other, session, body: rpc('ping') })).toMatchObject({
      status: 404,
      text: unknown.text,
    });
    expect(await send(url, { token: other, session, method: 'DELETE' })).toMatchObject({ status: 404 });
  }
  expect(await send(url, { token, session, body: rpc('ping') })).toMatchObject({ status: 200 });
});

test('a caller for Prometheus reads the metrics and has no tool', async () => {
  const { url } = await serveHere((await httpCluster(callerTable('ann', 'tools = ["-*"]'))).env);
  expect((await connectHttp(url, token)).tools).toEqual([]);
  expect(await send(new URL('/metrics', url), { token })).toMatchObject({ status: 200 });
});

describe.each(ERAS)('in the %s era', (era) => {
  test('each caller has its own tools and policy, and its name in the journal', async () => {
    const config = callerTable('ann', 'scope = "name:web-*"') + callerTable('bob', 'allow_writes = false');
    const { sim, env } = await httpCluster(config);
    const { url, logs } = await serveHere(env);
    const as = (name: string) => connectHttp(url, tokenOf(name), { era });
    const [ann, bob, owner] = await Promise.all([as('ann'), as('bob'), as('http')]);
    const stop = (vmid: string) => ({ vmid, action: 'stop' });

    expect([ann, bob].map(({ tools }) => tools.includes('pve_power'))).toEqual([true, false]);
    expect(await bob.error('pve_power', stop('web-a'))).toMatch(/^denied/);
    expect(await ann.error('pve_power', stop('db-a'))).toMatch(/^denied/);
    expect(sim.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
    await ann.ok('pve_power', stop('web-a'));
    await owner.ok('pve_power', stop('db-a'));
    expect(logs().filter(({ event }) => event === 'request')).toMatchObject([
      { caller: 'ann', path: expect.stringContaining('/120/') },
      { caller: 'http', path: expect.stringContaining('/130/') },
    ]);
    const line = { event: 'http', caller: 'bob', status: 200, tool: 'pve_power', outcome: 'denied' };
    await vi.waitFor(() => expect(logs()).toContainEqual(expect.objectContaining(line)));
  });

  test("one caller cannot use another's handle, output, confirmation or undo", { tags: 'slow' }, async () => {
    const { sim, env } = await httpCluster();
    const { url } = await serveHere(env);
    const [ann, bob] = [await connectHttp(url, token, { era }), await connectHttp(url, tokenOf('bob'), { era })];

    const { change: handle } = await ann.ok('pve_agent_exec', { vmid: 'web-a', command: ['echo', 'for ann'] });
    for (const tool of ['pve_wait', 'pve_logs', 'pve_cancel'])
      expect(await bob.error(tool, { handle })).toMatch(/^not_found/);
    expect(await ann.ok('pve_wait', { handle })).toMatchObject({ stdout: 'for ann\n' });
    expect(await ann.ok('pve_logs', { handle })).toMatchObject({ lines: expect.arrayContaining(['for ann']) });

    const { change } = await ann.ok('pve_configure', { vmid: 'web-a', set: { description: 'by ann' } });
    expect(await bob.error('pve_undo', { change })).toMatch(/^(not_found|denied)/);
    expect(sim.guest(120).config.description).toContain('by ann');
    await ann.ok('pve_undo', { change });
    expect(sim.guest(120).config.description ?? '').not.toContain('by ann');

    const destroy = { vmid: 'db-a', stop: true };
    const { confirm } = await ann.ok('pve_destroy', destroy);
    expect(await bob.error('pve_destroy', { ...destroy, confirm })).toMatch(/^denied/);
    expect(sim.guests.has(130)).toBe(true);
    await ann.ok('pve_destroy', { ...destroy, confirm });
    expect(sim.guests.has(130)).toBe(false);
  });
});
