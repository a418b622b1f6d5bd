// @module-tag slow
import { once } from 'node:events';
import { createServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { PassThrough, Readable } from 'node:stream';
import fc from 'fast-check';
import { generate } from 'selfsigned';
import { describe, expect, onTestFinished, test } from 'vitest';
import { boundedStdio } from '../../src/mcp/bounded-stdio.ts';
import { JsonMeter } from '../../src/mcp/message-limits.ts';
import { spawnServer } from '../support/binary.ts';
import { checkedSimulator, envFor, scratchFolder } from '../support/lab.ts';
import { fakeSsh } from '../support/ssh.ts';

const MB = 1_000_000;

async function cappedServer(env = {}) {
  const sim = await checkedSimulator();
  const all = { ...envFor(sim, scratchFolder()), NODE_OPTIONS: '--max-old-space-size=256', ...env };
  return { sim, ...(await spawnServer(all)) };
}

/** Stands where Proxmox should, and answers every request with a list of `size` bytes. */
async function floodingHost(size: number) {
  const { private: key, cert } = await generate([{ name: 'commonName', value: 'flood' }], { keyType: 'ec' });
  const rows = '{"type":"qemu","vmid":100,"node":"oak","name":"web-a","status":"running"},'.repeat(1000);
  const host = { requests: 0, env: {} };
  const server = createServer({ key, cert }, (_request, response) => {
    host.requests++;
    const parts = ['{"data":[', ...Array(Math.floor(size / rows.length)).fill(rows), '{}]}'];
    Readable.from(parts).pipe(response);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const PVE_HOST = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  host.env = { PVE_HOST, PVE_FINGERPRINT: '', PVE_VERIFY_SSL: 'false' };
  return host;
}

describe('with the heap capped at 256 MB, the server outlives', () => {
  test('arguments of 100 MB, of great depth and of many parts', async () => {
    const { ok, sim } = await cappedServer();
    const write = { vmid: 120, action: 'write', path: '/tmp/a' };
    await expect(ok('pve_guest_file', { ...write, content: 'é'.repeat(50 * MB) })).rejects.toThrow(/over the limit/);
    await expect(ok('pve_guest_file', { ...write, content: 'a'.repeat(30 * MB) })).rejects.toThrow(/invalid_input.*16/);
    await expect(ok('pve_list', { select: 'a'.repeat(30 * MB) })).rejects.toThrow(/invalid_input: select has 30000000/);
    await expect(ok('pve_list', { fields: Array(MB).fill({}) })).rejects.toThrow(/more than 20000 values/);
    const deep = `${'['.repeat(1000)}${']'.repeat(1000)}`;
    await expect(ok('pve_api', { path: '/a', params: { a: JSON.parse(deep) } })).rejects.toThrow(/nested/);
    await expect(ok('pve_api', { path: '/a', params: `{"a":${deep}}` })).rejects.toThrow(/invalid_input/);
    expect(sim.requests.filter(({ method }) => method !== 'GET')).toEqual([]);
    expect((await ok('pve_list', {})).total).toBe(5);
  });

  test('a reply of 100 MB, which it does not ask for again', async () => {
    const host = await floodingHost(100 * MB);
    const { ok, client } = await cappedServer(host.env);
    await expect(ok('pve_guest', { vmid: 100 })).rejects.toThrow(/failed: .*larger than \d+ MiB/);
    expect(host.requests).toBe(1);
    expect((await client.listTools()).tools).not.toEqual([]);
  });

  test('the largest reply that it takes', async () => {
    const { ok } = await cappedServer((await floodingHost(18 * MB)).env);
    expect((await ok('pve_api', { path: '/nodes', limit: 1 })).total).toBeGreaterThan(200_000);
  });

  test('100 MB on each stream of an SSH command', async () => {
    const { env } = fakeSsh();
    const { ok } = await cappedServer({ ...env, PATH: process.env.PATH });
    const command = `yes out | head -c ${100 * MB}; echo last; yes err | head -c ${100 * MB} >&2; exit 3`;
    const result = await ok('pve_node_ssh', { node: 'oak', command, timeout: 100 });
    expect(result).toMatchObject({ exit_code: 3, truncated: true, stdout: expect.stringMatching(/^out\n[^]*last\n$/) });
  });
});

const pieces = (bytes: Buffer, cuts: number[]) =>
  [0, ...cuts.map((cut) => cut % bytes.length).sort((a, b) => a - b)].map((at, index, all) =>
    bytes.subarray(at, all[index + 1]),
  );

test("a request's id is found wherever it stands and however the bytes arrive", () => {
  const id = fc.oneof(fc.string({ unit: 'grapheme' }), fc.nat());
  fc.assert(
    fc.property(id, fc.array(fc.jsonValue()), fc.boolean(), fc.array(fc.nat()), (id, params, idFirst, cuts) => {
      const gauge = new JsonMeter();
      const bytes = Buffer.from(JSON.stringify(idFirst ? { id, params } : { params, id }));
      for (const piece of pieces(bytes, cuts)) gauge.add(piece);
      expect(JSON.parse(gauge.outline)).toEqual({ id, params: [] });
    }),
  );
});

test('the lines around a refused one are served, however the bytes arrive', async () => {
  const line = (id: number, params: string) => `{"jsonrpc":"2.0","method":"ping","params":${params},"id":${id}}\r\n`;
  const bytes = Buffer.from(
    `${line(1, '{}')}{"torn":"\n${line(2, `{"a":${'['.repeat(40)}${']'.repeat(40)}}`)}${line(3, '{}')}`,
  );
  await fc.assert(
    fc.asyncProperty(fc.array(fc.nat()), async (cuts) => {
      const output = new PassThrough();
      const transport = boundedStdio(Readable.from(pieces(bytes, cuts)), output);
      const served: unknown[] = [];
      transport.onmessage = (message) => served.push(message);
      await new Promise<void>((closed) => {
        transport.onclose = closed;
        void transport.start();
      });
      expect(served).toMatchObject([{ id: 1 }, { id: 3 }]);
      const replies = String(output.read()).trim().split('\n');
      expect(replies.map((reply) => JSON.parse(reply))).toMatchObject([
        { id: null, error: { code: -32700 } },
        { id: 2, error: { code: -32600 } },
      ]);
    }),
  );
});
