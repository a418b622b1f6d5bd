// @module-tag slow
import { createInterface } from 'node:readline';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StreamableHTTPClientTransport as TransportV1 } from '@modelcontextprotocol/sdk/client/streamableHttp.js';
import { ElicitRequestSchema } from '@modelcontextprotocol/sdk/types.js';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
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
  tokenOf,
  YES,
} from '../../support/http.ts';

const token = tokenOf('ann');
const FULL_CLONE = { vmid: 'tpl-deb', name: 'web-b', full: true };
const DESTROY = { vmid: 'web-a', stop: true };

describe.each(ERAS)('the v2 client in the %s era', (era) => {
  test('does the main job, with progress', async () => {
    const { sim, env } = await httpCluster();
    const { client, ok } = await connectHttp((await serveHere(env)).url, token, { era });
    expect(client.getNegotiatedProtocolVersion()).toBe(era === 'modern' ? '2026-07-28' : '2025-11-25');
    const onprogress = vi.fn();

    expect(await ok('pve_clone', FULL_CLONE, { onprogress })).toMatchObject({ status: 'done', vmid: 100 });
    expect(onprogress).toHaveBeenCalledWith(expect.objectContaining({ message: expect.stringMatching(/clon/i) }));
    await ok('pve_power', { vmid: 'web-b', action: 'start' });
    expect(await ok('pve_agent_exec', { vmid: 'web-b', command: ['echo', 'grüße'] })).toMatchObject({
      stdout: 'grüße\n',
    });
    expect(sim.guest(100).executed).toHaveLength(1);
  });

  test('cancels a wait, and the work goes on', async () => {
    const { sim, env, writes } = await httpCluster();
    sim.timings.fullClone = 600_000;
    const { url } = await serveHere(env);
    const { ok } = await connectHttp(url, token, { era });
    const patience = new AbortController();
    const call = ok('pve_clone', { ...FULL_CLONE, timeout: 600 }, { signal: patience.signal });
    await vi.waitFor(() => expect(writes(/clone$/)).toHaveLength(1), LONG_TIMEOUT);

    patience.abort();
    await expect(call).rejects.toThrow();
    const cancelled = 'pve_mcp_tool_calls_total{tool="pve_clone",outcome="cancelled"}';
    await vi.waitFor(async () => {
      expect([await metric(url, cancelled), await metric(url, 'pve_mcp_calls_in_flight')]).toEqual([1, 0]);
    }, LONG_TIMEOUT);
    expect(await ok('pve_clone', { ...FULL_CLONE, timeout: 0 })).toMatchObject({ status: 'running' });
    expect(writes(/clone$/)).toHaveLength(1);
  });

  test('asks the person, and obeys', async () => {
    const { sim, env } = await httpCluster();
    const person = vi.fn().mockReturnValueOnce({ action: 'decline' }).mockReturnValueOnce(YES);
    const { ok, error } = await connectHttp((await serveHere(env)).url, token, { era, person });

    expect(await error('pve_destroy', DESTROY)).toMatch(/^denied: the person did not confirm/);
    expect(sim.guests.has(120)).toBe(true);
    expect(await ok('pve_destroy', DESTROY)).toMatchObject({ status: 'done' });
    expect(sim.guests.has(120)).toBe(false);
    expect(person.mock.calls[1]?.[0]).toContain('web-a');
  });
});

test('the v1 client gets progress and questions, and cancels', async () => {
  const { sim, env, writes } = await httpCluster();
  const { url } = await serveHere(env);
  const client = new ClientV1({ name: 'test', version: '0' }, { capabilities: { elicitation: {} } });
  client.setRequestHandler(ElicitRequestSchema, () => ({ action: 'accept', content: { confirm: true } }));
  const [onprogress, onerror] = [vi.fn(), vi.fn()];
  client.onerror = onerror;
  await client.connect(
    new TransportV1(new URL(url), { requestInit: { headers: { authorization: `Bearer ${token}` } } }),
  );
  onTestFinished(() => client.close());
  await client.listTools();

  const destroyed = await client.callTool({ name: 'pve_destroy', arguments: DESTROY }, undefined, { onprogress });
  expect(destroyed.structuredContent).toMatchObject({ status: 'done' });
  expect(sim.guests.has(120)).toBe(false);
  expect(onprogress).toHaveBeenCalled();

  sim.timings.fullClone = 600_000;
  const patience = new AbortController();
  const clone = { name: 'pve_clone', arguments: { ...FULL_CLONE, timeout: 600 } };
  const call = client.callTool(clone, undefined, { signal: patience.signal });
  await vi.waitFor(() => expect(writes(/clone$/)).toHaveLength(1), LONG_TIMEOUT);
  patience.abort();
  await expect(call).rejects.toThrow();
  await vi.waitFor(async () => expect(await metric(url, 'pve_mcp_calls_in_flight')).toBe(0), LONG_TIMEOUT);
  expect(onerror).not.toHaveBeenCalled();
});

describe('a session', () => {
  test('goes on at another replica, with what its client can do, until it is ended at either', async () => {
    const { sim, env } = await httpCluster();
    const [first, second] = [await serveHere(env), await serveHere(env)];
    let { url } = first;
    const transport = { fetch: (_: unknown, init?: RequestInit) => fetch(url, init) };
    const ann = await connectHttp(url, token, { person: () => YES, transport });
    const session = ann.transport.sessionId;

    url = second.url;
    expect(await ann.ok('pve_destroy', DESTROY)).toMatchObject({ status: 'done' });
    expect(sim.guests.has(120)).toBe(false);
    await ann.transport.terminateSession();
    expect(await send(first.url, { token, session, body: rpc('ping') })).toMatchObject({ status: 404 });
  });

  test('works while the state folder cannot be written', async () => {
    const { env } = await httpCluster();
    const { url } = await serveHere({ ...env, PVE_STATE_DIR: `${env.PVE_CONFIG}/state` });
    expect(await (await connectHttp(url, token)).ok('pve_list')).toMatchObject({ total: 5 });
  });

  test('is needed after initialize', async () => {
    const { url } = await serveHere((await httpCluster()).env);
    expect(await send(url, { token, body: rpc('ping') })).toMatchObject({
      status: 400,
      text: expect.stringContaining('initialize'),
    });
    expect(await send(url, { token, session: '../../journal', body: rpc('ping') })).toMatchObject({ status: 404 });
    expect(await send(url, { token })).toMatchObject({ status: 405, headers: { allow: 'POST, DELETE' } });
  });

  test('answers a batch', async () => {
    const { url } = await serveHere((await httpCluster()).env);
    const body = [rpc('ping'), { ...rpc('tools/call', { name: 'pve_list' }), id: 2 }];
    const { text } = await send(url, { token, session: await openSession(url, token), body });
    expect(text.match(/(?<=^data: ).*/gm)?.map((line) => JSON.parse(line))).toMatchObject([
      { id: 1, result: {} },
      { id: 2, result: { structuredContent: { total: 5 } } },
    ]);
  });

  const cancel = (requestId: number) => ({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId } });
  const clone = (id: number) => ({ ...rpc('tools/call', { name: 'pve_clone', arguments: FULL_CLONE }), id });
  const answered = (text: string) => text.match(/(?<=^data: ).*/gm)?.map((line) => JSON.parse(line).id) ?? [];

  test('never begins a call that its own batch cancels, and answers the others', async () => {
    const { env, writes } = await httpCluster();
    const { url } = await serveHere(env);
    const who = { token, session: await openSession(url, token) };
    expect(answered((await send(url, { ...who, body: [clone(2), rpc('ping'), cancel(2)] })).text)).toEqual([1]);
    expect(await send(url, { ...who, body: [cancel(3), clone(3)] })).toMatchObject({ status: 200, text: '' });
    expect(writes()).toEqual([]);
    await vi.waitFor(async () => expect(await metric(url, 'pve_mcp_calls_in_flight')).toBe(0), LONG_TIMEOUT);
  });

  test('never begins a call whose cancellation came first, and holds that against no other session', async () => {
    const { env, writes } = await httpCluster();
    const { url } = await serveHere(env);
    const [session, another] = [await openSession(url, token), await openSession(url, token)];
    await send(url, { token, session, body: cancel(1) });
    expect(answered((await send(url, { token, session: another, body: rpc('ping') })).text)).toEqual([1]);
    expect(await send(url, { token, session, body: clone(1) })).toMatchObject({ status: 200, text: '' });
    expect(writes()).toEqual([]);
  });

  test('withdraws the question of a cancelled call, and takes a late yes for no other', async () => {
    const { sim, env } = await httpCluster();
    const { url } = await serveHere(env);
    const asker = { ...INITIALIZE, params: { ...INITIALIZE.params, capabilities: { elicitation: {} } } };
    const who = { token, session: await openSession(url, token, asker) };
    const tell = (message: object) => send(url, { ...who, body: { jsonrpc: '2.0', ...message } });
    const destroy = async (vmid: number) => {
      const body = { ...rpc('tools/call', { name: 'pve_destroy', arguments: { vmid, stop: true } }), id: vmid };
      const lines = createInterface(await begin(url, { ...who, body }))[Symbol.asyncIterator]();
      return async () => {
        for (let line = await lines.next(); !line.done; line = await lines.next())
          if (line.value.startsWith('data: ')) return JSON.parse(line.value.slice(6));
      };
    };

    const first = await destroy(120);
    const stale = await first();
    await tell({ method: 'notifications/cancelled', params: { requestId: 120 } });
    expect(await first()).toMatchObject({ method: 'notifications/cancelled', params: { requestId: stale.id } });
    expect(await first()).toBeUndefined();

    const second = await destroy(130);
    const question = await second();
    await tell({ id: stale.id, result: YES });
    await tell({ id: question.id, result: { action: 'decline' } });
    expect(await second()).toMatchObject({ id: 130, result: { isError: true } });
    expect([sim.guests.has(120), sim.guests.has(130)]).toEqual([true, true]);
  });
});
