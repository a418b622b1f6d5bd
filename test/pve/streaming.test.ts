import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { devNull } from 'node:os';
import { buffer } from 'node:stream/consumers';
import tls from 'node:tls';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import { Gateway } from '../../src/guard/gateway.ts';
import { Guard } from '../../src/guard/guard.ts';
import { Redactor } from '../../src/guard/redaction.ts';
import { backupFileRequest } from '../../src/pve/api/backups.ts';
import { uploadRequest } from '../../src/pve/api/images.ts';
import type { ApiRequest } from '../../src/pve/request.ts';
import { certificates } from '../../src/sim/http/certificate.ts';
import { startProxy } from '../support/gateway.ts';
import { scratchFolder } from '../support/lab.ts';

const UPID = 'UPID:oak:00000001:00000002:00000003:imgcopy::root@pam:';
const PIECE = randomBytes(2 ** 16);

/** Time passes only when the test says so, whatever is on the wire. */
class ManualClock {
  #now = Date.UTC(2026, 5, 1);
  readonly limits = new Set<{ at: number; expiry: AbortController }>();
  now = () => this.#now;
  sleep = async (ms: number) => this.pass(ms);

  async limit<T>(ms: number, io: (expired: AbortSignal) => Promise<T>) {
    const limit = { at: this.#now + ms, expiry: new AbortController() };
    this.limits.add(limit);
    return io(limit.expiry.signal).finally(() => this.limits.delete(limit));
  }

  pass(ms: number) {
    this.#now += ms;
    for (const { at, expiry } of this.limits) if (at <= this.#now) expiry.abort();
  }
}

/** A guard before a loopback server, on which `handle` serves the transfers and every list is empty. */
async function startGuard(handle: (request: IncomingMessage, response: ServerResponse) => unknown, env = {}) {
  const { leafKey: key, leafPem: cert, fingerprint } = await certificates();
  const transfers: IncomingMessage[] = [];
  const server = createServer({ key, cert }, (request, response) => {
    if (!/upload|download/.test(request.url)) return response.end('{"data":[]}');
    transfers.push(request);
    Promise.resolve(handle(request, response)).catch(() => {});
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { clusters, stateDir } = readSettings({
    PVE_HOST: `127.0.0.1:${(server.address() as AddressInfo).port}`,
    PVE_FINGERPRINT: fingerprint,
    PVE_TOKEN_ID: 'root@pam!test',
    PVE_TOKEN_SECRET: '11111111-2222-3333-4444-555555555555',
    PVE_ALLOW_WRITES: 'true',
    PVE_STATE_DIR: scratchFolder(),
    PVE_CONFIG: devNull,
    ...env,
  });
  const [clock, cancel, journal] = [new ManualClock(), new AbortController(), []];
  const echo = (line: string) => journal.push(JSON.parse(line));
  const gateway = new Gateway(clusters[0], { state: new StateFolder(stateDir), clock, redactor: new Redactor(), echo });
  onTestFinished(() => {
    gateway.close();
    server.close().closeAllConnections();
  });
  const guard = new Guard(gateway, clusters[0].policy);
  const call = { signal: cancel.signal, caller: 'test' };
  const reading = guard.open(call);
  async function send(request: ApiRequest, planned = request) {
    const { approval } = await reading.approve([planned]);
    const jobApproval = { approval, made: new Map(), altered: new Set<number>() };
    return guard.open({ ...call, job: { author: { caller: 'test', tool: 'test' }, jobApproval } }).send(request);
  }
  return { send, reading, transfers, journal, clock, cancel, timeoutMs: clusters[0].connection.timeoutMs };
}

async function* pieces(count: number, before: (index: number) => unknown = () => {}) {
  for (let index = 0; index < count; index++) {
    await before(index);
    yield PIECE;
  }
}

function upload(count: number, open = () => pieces(count), params = {}) {
  const file = { size: count * PIECE.length, open };
  return uploadRequest('oak', 'local', { content: 'iso', filename: 'a.iso', ...params }, file);
}

async function store(request: IncomingMessage, response: ServerResponse) {
  await buffer(request);
  response.end(JSON.stringify({ data: UPID }));
}

describe('an upload', () => {
  test('passes an https proxy, once its certificate is trusted', async () => {
    const { leafKey: key, leafPem: cert, caPem } = await certificates();
    let size = 0;
    const node = createServer({ key, cert }, async (request, response) => {
      size += (await buffer(request)).length;
      response.end(JSON.stringify({ data: request.method === 'POST' ? UPID : [] }));
    });
    await once(node.listen(0, '127.0.0.1'), 'listening');
    onTestFinished(() => node.close().closeAllConnections());
    const proxy = await startProxy((node.address() as AddressInfo).port, undefined, { secure: true });
    const env = { PVE_PROXY: `https://${proxy.address}` };
    await expect((await startGuard(store, env)).send(upload(3))).rejects.toThrow(
      /through the proxy .*nothing was sent/,
    );
    // This stands for NODE_EXTRA_CA_CERTS, which Node reads only at its start.
    const { connect } = tls;
    const trusting = vi.spyOn(tls, 'connect').mockImplementation((options) => connect({ ...options, ca: caPem }));
    onTestFinished(() => trusting.mockRestore());
    const { send, transfers } = await startGuard(store, env);
    expect(await send(upload(3))).toBe(UPID);
    expect(size).toBeGreaterThan(3 * PIECE.length);
    expect(transfers).toEqual([]);
  });

  test('is a form of known length in the order that Proxmox reads, and is journalled without its bytes', async () => {
    let body: Buffer;
    const { send, transfers, journal } = await startGuard(async (request, response) => {
      body = await buffer(request);
      response.end(JSON.stringify({ data: UPID }));
    });
    const params = { filename: 'größe 1.iso', checksum: 'ab12', 'checksum-algorithm': 'sha256' };
    expect(await send(upload(3, undefined, params))).toBe(UPID);

    const [{ headers, url }] = transfers;
    expect(url).toBe('/api2/json/nodes/oak/storage/local/upload');
    expect(headers).toMatchObject({ 'content-length': String(body.length) });
    expect(headers).not.toHaveProperty('transfer-encoding');
    expect(headers['content-type']).toMatch(/^multipart\/form-data; boundary=[\w-]+$/);
    const form = await new Response(body, { headers: { 'content-type': headers['content-type'] } }).formData();
    expect([...form.keys()]).toEqual(['content', 'checksum-algorithm', 'checksum', 'filename']);
    expect([...form.values()].slice(0, 3)).toEqual(['iso', 'sha256', 'ab12']);
    const file = form.get('filename') as File;
    expect(file.name).toBe('größe 1.iso');
    expect(Buffer.from(await file.arrayBuffer()).equals(Buffer.concat([PIECE, PIECE, PIECE]))).toBe(true);

    expect(journal).toMatchObject([
      { event: 'request', params, effects: expect.arrayContaining(['destroy']) },
      { event: 'reply', task: UPID },
    ]);
    expect(JSON.stringify(journal).length).toBeLessThan(1000);
  });

  test('is read no faster than it is taken, and fails once nothing has moved for the timeout', async () => {
    const { send, clock, timeoutMs, transfers } = await startGuard(() => {});
    let [read, isClosed] = [0, false];
    async function* open() {
      try {
        yield* pieces(16_384, () => read++);
      } finally {
        isClosed = true;
      }
    }
    const sent = send(upload(16_384, open)).catch((error) => error);
    let before = 0;
    await expect.poll(() => read > 0 && before === (before = read)).toBe(true);
    expect(read).toBeLessThan(1024);
    clock.pass(timeoutMs);
    expect(await sent).toMatchObject({ message: expect.stringContaining('timed out'), delivery: 'unsent' });
    expect([isClosed, transfers.length]).toEqual([true, 1]);
  });

  test('may take many timeouts in all', async () => {
    const { send, clock, timeoutMs } = await startGuard(store);
    expect(await send(upload(10, () => pieces(10, () => clock.pass(timeoutMs - 1))))).toBe(UPID);
  });

  test('whose reply is lost has an unknown outcome, and is not sent again', async () => {
    const { send, transfers } = await startGuard((request) => buffer(request).then(() => request.socket.destroy()));
    await expect(send(upload(2))).rejects.toMatchObject({ delivery: 'unknown' });
    expect(transfers).toHaveLength(1);
  });

  test('whose connection breaks on the way has had no effect, and is not sent again', async () => {
    const { send, transfers } = await startGuard((request) => request.socket.destroy());
    await expect(send(upload(16_384))).rejects.toMatchObject({ code: 'unreachable', delivery: 'unsent' });
    expect(transfers).toHaveLength(1);
  });

  test('stops at a refusal that comes before its end', async () => {
    const { send } = await startGuard((_, response) =>
      response.writeHead(403, 'Permission check failed (/storage/local, Datastore.AllocateTemplate)').end(),
    );
    let read = 0;
    await expect(send(upload(16_384, () => pieces(16_384, () => read++)))).rejects.toMatchObject({
      code: 'forbidden',
      message: expect.stringContaining('Datastore.AllocateTemplate'),
    });
    expect(read).toBeLessThan(16_384);
  });

  test.each([
    ['has shrunk', () => pieces(2), /no longer has/],
    ['has grown', () => pieces(4), /no longer has/],
    ['cannot be read', () => pieces(3, (index) => index === 2 && Promise.reject(new Error('EIO'))), /EIO/],
  ])('of a file that %s is never completed', async (_, open, why) => {
    const { send, transfers } = await startGuard(store);
    await expect(send(upload(3, open))).rejects.toMatchObject({
      message: expect.stringMatching(why),
      delivery: 'refused',
    });
    await expect.poll(() => transfers[0]?.socket.destroyed).toBe(true);
    expect(transfers[0].complete).toBe(false);
  });

  test('ends when its call is cancelled', async () => {
    const { send, cancel } = await startGuard(store);
    const open = () => pieces(9, (index) => index === 3 && cancel.abort(new Error('cancelled')));
    await expect(send(upload(9, open))).rejects.toThrow('cancelled');
  });

  test.each(['a"b.iso', 'a\r\nb.iso', ''])('named %j is refused', async (filename) => {
    const { send, transfers } = await startGuard(store);
    await expect(send(upload(1, undefined, { filename }))).rejects.toMatchObject({ code: 'invalid_input' });
    expect(transfers).toEqual([]);
  });

  test('is refused unopened by a call that only reads, by policy, and under another name than was planned', async () => {
    let opened = 0;
    const request = upload(1, () => pieces(1, () => opened++));
    const [usual, strict] = [await startGuard(store), await startGuard(store, { PVE_DENY: 'destroy' })];
    await expect(usual.reading.send(request)).rejects.toThrow('may only read');
    await expect(strict.send(request)).rejects.toThrow('PVE_DENY');
    await expect(usual.send(request, upload(1, undefined, { filename: 'b.iso' }))).rejects.toThrow(/plan/);
    expect([opened, usual.transfers, strict.transfers]).toEqual([0, [], []]);
  });
});

describe('a download', () => {
  const params = { volume: 'pbs:backup/host/oak/2026-05-01T00:00:00Z', filepath: 'L2V0Yw==' };
  const download = (receive: ApiRequest['receive']) => backupFileRequest('oak', 'pbs', params, receive);
  const drain = async (bytes: AsyncIterable<Buffer>) => {
    await buffer(bytes);
  };

  test('is decoded if a gateway compresses it, and fails if the compressed bytes end early', async () => {
    let body = gzipSync(PIECE);
    const { send } = await startGuard((_, response) =>
      response.writeHead(200, { 'content-encoding': 'gzip' }).end(body),
    );
    const got: Buffer[] = [];
    await send(download(async (bytes) => void got.push(await buffer(bytes))));
    expect(Buffer.concat(got).equals(PIECE)).toBe(true);
    body = body.subarray(0, -20);
    await expect(send(download(drain))).rejects.toMatchObject({ code: 'unreachable' });
  });

  test('arrives piece by piece, may take many timeouts in all, and is journalled without its bytes', async () => {
    let reply: ServerResponse;
    const { send, clock, timeoutMs, journal, transfers } = await startGuard((_, response) =>
      (reply = response).write('a'),
    );
    const got = [];
    await send(
      download(async (bytes) => {
        for await (const chunk of bytes) {
          got.push(String(chunk));
          clock.pass(2 * timeoutMs);
          if (got.length < 4) reply.write(`secret ${got.length}`);
          else reply.end();
        }
      }),
    );
    expect(got).toEqual(['a', 'secret 1', 'secret 2', 'secret 3']);
    expect(Object.fromEntries(new URL(transfers[0].url, 'https://x').searchParams)).toEqual(params);
    expect(journal).toMatchObject([{ event: 'request', params, effects: ['exec'] }, { event: 'reply' }]);
    expect(JSON.stringify(journal)).not.toContain('secret');
  });

  test('that breaks off is an error in the journal too, and is not asked for again', async () => {
    const { send, transfers, journal } = await startGuard((request, response) =>
      response.writeHead(200, { 'content-length': 9 }).write('a', () => request.socket.end()),
    );
    await expect(send(download(drain))).rejects.toMatchObject({ code: 'unreachable' });
    expect(journal[1].error).toContain('no answer came');
    expect(transfers).toHaveLength(1);
  });

  test('that stalls fails after the timeout', async () => {
    const { send, clock, timeoutMs } = await startGuard((_, response) => response.write('a'));
    const receive = async (bytes: AsyncIterable<Buffer>) => {
      for await (const _ of bytes) setImmediate(() => clock.pass(timeoutMs));
    };
    await expect(send(download(receive))).rejects.toThrow('timed out');
  });

  test('that is left early closes its connection', async () => {
    const { send, transfers } = await startGuard((_, response) => response.write('a'));
    await send(
      download(async (bytes) => {
        await bytes[Symbol.asyncIterator]().next();
      }),
    );
    await expect.poll(() => transfers[0].socket.destroyed).toBe(true);
  });

  test("that is refused gives Proxmox's reason, and nothing to the receiver", async () => {
    const { send } = await startGuard((_, response) =>
      response.writeHead(400).end('{"errors":{"storage":"Only PBS storages supported for file-restore."}}'),
    );
    await expect(send(download(() => expect.unreachable()))).rejects.toThrow('Only PBS storages');
  });

  test('of any other reply is refused, since it would keep its secrets', async () => {
    const { reading } = await startGuard(store);
    const request: ApiRequest = { method: 'GET', path: '/nodes/oak/qemu/100/config', receive: drain };
    await expect(reading.send(request)).rejects.toThrow('carries no file');
  });
});
