// @module-tag slow
import { setImmediate } from 'node:timers/promises';
import { InMemoryTransport, type ServerContext } from '@modelcontextprotocol/server';
import { describe, expect, test } from 'vitest';
import { RevisionAwareServer } from '../../src/mcp/revisions.ts';
import { httpCluster, YES } from '../support/http.ts';
import { bareClient, MODERN } from '../support/json-rpc.ts';

const TRANSPORTS = ['stdio', 'HTTP'];
const ROUTES = TRANSPORTS.flatMap((transport) =>
  ['2025-06-18', '2025-11-25', MODERN].map((version) => [transport, version]),
) as [string, string][];

describe.each(ROUTES)('on %s in %s', (transport, version) => {
  const connect = async () => bareClient((await httpCluster()).env, transport, version);

  test('the server declares the Apps extension, and answers a ping where there is one', async () => {
    const { opening, request } = await connect();
    expect.soft(opening.capabilities.extensions).toEqual({ 'io.modelcontextprotocol/ui': {} });
    expect(await request('ping')).toMatchObject(version === MODERN ? { error: { code: -32601 } } : { result: {} });
    expect((await request('no/such')).error.code).toBe(-32601);
  });

  test('every list refuses a cursor, since it gave none', async () => {
    const { request } = await connect();
    for (const method of ['tools/list', 'prompts/list', 'resources/list', 'resources/templates/list']) {
      for (const cursor of ['page-2', 2]) expect((await request(method, { cursor })).error?.code, method).toBe(-32602);
      const { result } = await request(method);
      expect(result.nextCursor).toBeUndefined();
      expect((await request(method, { cursor: '' })).result).toEqual(result);
    }
  });

  test("an unknown resource has its revision's code, and other faults do not", async () => {
    const { request } = await connect();
    const code = version === MODERN ? -32602 : -32002;
    const unknown = ['pve://nothing', 'pve://guests/999', 'pve://guests/', 'pve://guests/%zz', 'ui://pve-mcp/a.html'];
    for (const uri of [...unknown, 'pve://clusters/none/guests/100'])
      expect.soft((await request('resources/read', { uri })).error).toMatchObject({ code, data: { uri } });
    expect((await request('resources/read', { uri: 'pve://guests/web%2Da' })).result.contents).toHaveLength(1);
    expect((await request('prompts/get', { name: 'none' })).error.code).toBe(-32602);
    expect((await request('prompts/get', { name: 'restore-drill' })).error.code).toBe(-32602);
    expect((await request('tools/call', { name: 'none' })).error.code).toBe(-32602);
  });

  test('a message that cannot be read is answered, with its id if it has one', async () => {
    const { raw, request } = await connect();
    const list = '"jsonrpc":"2.0","id":"a","method":"tools/list"';
    const cases: [string | Buffer, number, unknown][] = [
      ['hello', -32700, null],
      [`{${list}`, -32700, null],
      [Buffer.from(`{${list},"params":{"a":"\xe9"}}`, 'latin1'), -32700, null],
      ['null', -32600, null],
      ['7', -32600, null],
      ['{}', -32600, null],
      ['[]', -32600, null],
      ['[1]', -32600, null],
      ['{"jsonrpc":"2.0","id":0}', -32600, 0],
      ['{"jsonrpc":"2.0","id":1,"method":7}', -32600, 1],
      ['{"jsonrpc":"2.0","method":7}', -32600, null],
      ['{"jsonrpc":"1.0","id":2,"method":"tools/list"}', -32600, 2],
      ['{"id":3,"method":"tools/list"}', -32600, 3],
      ['{"jsonrpc":"2.0","id":null,"method":"tools/list"}', -32600, null],
      ['{"jsonrpc":"2.0","id":{},"method":"tools/list"}', -32600, null],
      [`{${list},"param":{}}`, -32600, 'a'],
      [`{${list},"params":"all"}`, -32600, 'a'],
      [`{${list},"params":[]}`, -32602, 'a'],
      [`{${list},"params":{"_meta":{"progressToken":{}}}}`, -32602, 'a'],
    ];
    for (const [bytes, code, id] of cases)
      expect.soft(await raw(bytes), String(bytes)).toMatchObject({ jsonrpc: '2.0', id, error: { code } });
    expect((await raw(`{${list},"params":${'['.repeat(40)}${']'.repeat(40)}}`)).error.code).toBe(-32600);
    expect((await request('prompts/list')).result.prompts).not.toEqual([]);
  });

  test('completion refuses an unknown template, and completes only its arguments', async () => {
    const { request } = await connect();
    const complete = (ref: object, name = 'vmid') =>
      request('completion/complete', { ref, argument: { name, value: '' } });
    expect((await complete({ type: 'ref/prompt', name: 'none' })).result.completion.values).toEqual([]);
    expect((await complete({ type: 'ref/resource', uri: 'pve://none/{vmid}' })).error?.code).toBe(-32602);
    const drill = { type: 'ref/prompt', name: 'restore-drill' };
    expect((await complete(drill)).result.completion.values).toContain('web-a');
    expect((await complete(drill, 'node')).result.completion.values).toEqual([]);
    expect((await complete({ type: 'ref/resource', uri: 'pve://cluster' })).result.completion.values).toEqual([]);
  });

  test('progress rises, carries the given token, and is sent only if asked for', async () => {
    const { stream, tell } = await connect();
    await tell('{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":"unknown"}}');
    const power = (action: string) => ({ name: 'pve_power', arguments: { vmid: 'web-a', action } });
    const messages = await stream('tools/call', { ...power('shutdown'), _meta: { progressToken: 0 } });
    expect(messages.pop().result.isError).toBeFalsy();
    const steps = messages.map(({ params }) => params.progress);
    expect(new Set(messages.map(({ params }) => params.progressToken))).toEqual(new Set([0]));
    expect(steps).toEqual([...new Set(steps)].sort((a, b) => a - b));
    expect(await stream('tools/call', power('start'))).toHaveLength(1);
  });
});

describe.each(TRANSPORTS)('without sessions on %s', (transport) => {
  test('a retry that lacks the answer is asked again, and one that garbles it is refused', async () => {
    const { env, sim } = await httpCluster();
    const { request } = await bareClient(env, transport, MODERN, { elicitation: {} });
    const destroy = (retry = {}) =>
      request('tools/call', { name: 'pve_destroy', arguments: { vmid: 120, stop: true }, ...retry });
    const { requestState, inputRequests } = (await destroy()).result;
    const asked = { resultType: 'input_required', inputRequests };

    for (const inputResponses of [undefined, {}, { other: YES }])
      expect((await destroy({ requestState, inputResponses })).result).toMatchObject(asked);
    expect((await destroy({ inputResponses: { confirm: YES } })).result).toMatchObject(asked);
    for (const confirm of [true, {}, { action: 'yes' }])
      expect((await destroy({ requestState, inputResponses: { confirm } })).error?.code).toBe(-32602);
    const altered = await destroy({ requestState: `${requestState}0`, inputResponses: { confirm: YES } });
    expect(altered.result.isError).toBe(true);
    expect(sim.guests.has(120)).toBe(true);

    const again = (await destroy({ requestState })).result;
    await destroy({ requestState: again.requestState, inputResponses: { confirm: YES, other: {} } });
    expect(sim.guests.has(120)).toBe(false);
  });

  test('every request is checked for its revision, not only the first', async () => {
    const { request } = await bareClient((await httpCluster()).env, transport, MODERN);
    expect((await request('prompts/list')).result.prompts).not.toEqual([]);
    expect((await request('prompts/list', {}, '2099-01-01')).error).toMatchObject({
      code: -32022,
      data: { supported: [MODERN], requested: '2099-01-01' },
    });
  });
});

test('on stdio, a blank line, a faulty notification and a faulty response get no reply', async () => {
  const { tell, request } = await bareClient((await httpCluster()).env, 'stdio', '2025-11-25');
  for (const line of [
    ' \r',
    '{"jsonrpc":"2.0","method":"notifications/cancelled","params":[]}',
    '{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"Parse error"}}',
  ])
    await tell(line);
  expect(await request('ping')).toEqual({ jsonrpc: '2.0', id: 2, result: {} });
});

test('progress stops at the reply or the cancellation, though the work goes on', async () => {
  const [client, ours] = InMemoryTransport.createLinkedPair();
  const mcp = new RevisionAwareServer({ name: 'test', version: '0' }, { capabilities: { tools: {} } });
  const calls: ServerContext['mcpReq'][] = [];
  mcp.server.setRequestHandler('tools/call', ({ params }, { mcpReq }) => {
    calls.push(mcpReq);
    return params.name === 'answered' ? { content: [] } : new Promise(() => {});
  });
  await mcp.connect(ours);
  const received: unknown[] = [];
  client.onmessage = (message) => received.push(message);
  for (const id of ['answered', 'cancelled', 'open'])
    await client.send({ jsonrpc: '2.0', id, method: 'tools/call', params: { name: id } });
  await setImmediate();
  await client.send({ jsonrpc: '2.0', method: 'notifications/cancelled', params: { requestId: 'cancelled' } });
  expect(calls).toHaveLength(3);
  for (const call of calls)
    await call.notify({ method: 'notifications/progress', params: { progressToken: call.id, progress: 1 } });
  expect(received).toMatchObject([{ id: 'answered' }, { params: { progressToken: 'open' } }]);
});
