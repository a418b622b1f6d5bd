// @module-tag slow
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { brotliCompressSync, deflateSync, gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { OTHER_PIN, startBench } from '../cli/setup/bench.ts';
import { startGateway, startProxy } from '../support/gateway.ts';
import { envFor, startLab } from '../support/lab.ts';

const SECRET = 'open-sesame-0451';
const WANTED = { 'x-gate-id': 'client-17', 'x-gate-secret': SECRET };
const HEADERS = `X-Gate-Id: client-17, X-Gate-Secret: ${SECRET}`;
const VERSION = { method: 'GET', path: '/version' };

async function behindGateway() {
  const lab = await startLab({ tls: true });
  const gateway = await startGateway(lab.sim.port);
  return { ...lab, gateway, ...(await lab.connect({ env: { PVE_HOST: gateway.address } })) };
}

describe('a compressed reply', () => {
  test("a node's journal is read, though it comes gzipped unasked", async () => {
    const { ok, call } = await startLab();
    expect((await ok('pve_api', { method: 'GET', path: '/nodes/oak/journal' })).data.length).toBeGreaterThan(2);
    expect(await call('pve_logs', { node: 'oak' })).toMatchObject({
      failed: false,
      text: expect.stringMatching(/oak/),
    });
  });

  test('is decoded in any usual encoding, and limited by its decoded size', async () => {
    const { gateway, ok, error } = await behindGateway();
    const answer = (encoding: string, body: Buffer) => {
      gateway.intercept = ({ url }, response) =>
        url?.endsWith('/version') && response.writeHead(200, { 'content-encoding': encoding }).end(body);
    };
    const json = '{"data":{"version":"9.é"}}';
    const encoded = {
      br: brotliCompressSync(json),
      deflate: deflateSync(json),
      'deflate, GZIP': gzipSync(deflateSync(json)),
    };
    for (const [encoding, body] of Object.entries(encoded)) {
      answer(encoding, body);
      expect((await ok('pve_api', VERSION)).data).toEqual({ version: '9.é' });
    }
    answer('gzip', gzipSync(json).subarray(0, 20));
    expect(await error('pve_api', VERSION)).toMatch(/^unreachable: the compressed reply cannot be read/);
    answer('gzip', Buffer.concat(Array(65).fill(gzipSync(Buffer.alloc(2 ** 20)))));
    expect(await error('pve_api', VERSION)).toMatch(/larger than \d+ MiB/);
  });
});

describe('a proxy', () => {
  test('carries calls, the schema and the console to a gateway that gets its headers', async () => {
    const lab = await startLab({ tls: true });
    const gateway = await startGateway(lab.sim.port, WANTED);
    const proxy = await startProxy(Number(gateway.address.split(':')[1]), 'ann:p@ss word');
    const env = { PVE_HOST: gateway.address, PVE_PROXY: `ann:p%40ss%20word@${proxy.address}`, PVE_HEADERS: HEADERS };
    const { ok, call, echoed } = await lab.connect({ env });
    await ok('pve_api_describe', { path: '/version' });
    await ok('pve_console', { vmid: 120 });
    const changed = await call('pve_configure', { vmid: 120, set: { description: `${SECRET} p@ss word` } });
    expect(changed.failed).toBe(false);
    expect(JSON.stringify([changed, echoed])).not.toMatch(/sesame|ss word/);
    expect(new Set(proxy.asked)).toEqual(new Set([gateway.address]));

    const wrong = await lab.connect({ env: { ...env, PVE_HEADERS: `X-Gate-Secret: ${SECRET}` } });
    const said = await wrong.error('pve_list');
    expect(said).toMatch(/^unreachable: .*403 Forbidden.* gateway .*did not reach Proxmox.*PVE_HEADERS/);
    expect(said).not.toContain(SECRET);
  });

  test('does not weaken the pin, and its own failures are named as its own', async () => {
    const { sim, connect } = await startLab({ tls: true });
    const proxy = await startProxy(sim.port, 'ann:right-one');
    const failure = async (login: string, env = {}) =>
      (await connect({ env: { PVE_PROXY: `http://${login}@${proxy.address}`, ...env } })).error('pve_list');
    expect(await failure('ann:right-one', { PVE_FINGERPRINT: OTHER_PIN })).toMatch(
      /is not trusted, so nothing was sent/,
    );
    const refused = await failure('ann:wrong-one');
    expect(refused).toMatch(/^unreachable: the proxy .*407.*nothing was sent.*password in PVE_PROXY/);
    expect(refused).not.toContain('wrong-one');
    proxy.close();
    expect(await failure('ann:right-one')).toMatch(/through the proxy .*ECONNREFUSED/);
    expect(sim.requests).toEqual([]);
  });

  test("the machine's is not used for a loopback address", async () => {
    const { sim, connect } = await startLab({ tls: true });
    const proxy = await startProxy(sim.port);
    await (await connect({ env: { HTTPS_PROXY: proxy.address } })).ok('pve_list');
    expect(proxy.asked).toEqual([]);
  });

  test('setup stores it and the headers, so that a server and doctor work without the variables', async () => {
    const { sim, env, asRoot, entry, text, serve, doctor, home } = await startBench();
    const gateway = await startGateway(sim.port, WANTED);
    const proxy = await startProxy(Number(gateway.address.split(':')[1]), 'ann:right-one');
    Object.assign(env, { PVE_PROXY: `http://ann:right-one@${proxy.address}`, PVE_HEADERS: HEADERS });
    const said = await asRoot('--level', 'read');
    expect(said.error).toBeUndefined();
    Object.assign(env, { PVE_PROXY: undefined, PVE_HEADERS: undefined });
    expect(readFileSync(join(home, 'config', entry().headers_file), 'utf8')).toContain(SECRET);
    expect((await asRoot('--level', 'read')).stderr).toMatch(/nothing to change/);
    await (await serve()).ok('pve_list');
    const report = await doctor();
    expect(report.usable).toBe(true);
    expect(report.clusters[0]?.findings[0]?.detail).toContain(`through the proxy ${proxy.address}`);
    expect(JSON.stringify([said, report, text()])).not.toMatch(/sesame|right-one/);
    const direct = await doctor({ ...envFor(sim, env.PVE_STATE_DIR), PVE_PROXY: proxy.address });
    expect(direct.clusters[0]?.findings).toMatchObject([{ status: 'failed', fix: expect.stringMatching(/407/) }]);
  });
});

describe("a gateway's own answer", () => {
  test('says whether a write may have happened, and the write is not sent again', async () => {
    const { gateway, error, writes } = await behindGateway();
    const answers = [
      [302, '', 'unreachable', 'did not reach'],
      [401, '<html>', 'unreachable', 'did not reach'],
      [403, '{"message":"Forbidden"}', 'unreachable', 'did not reach'],
      [407, '', 'unreachable', 'did not reach'],
      [200, '<html>', 'outcome_unknown', 'may have reached'],
      [500, 'Internal Server Error', 'outcome_unknown', 'may have reached'],
      [502, '<html>', 'outcome_unknown', 'may have reached'],
    ] as const;
    for (const [status, body, code, fate] of answers) {
      let posts = 0;
      gateway.intercept = ({ method }, response) =>
        method === 'POST' && ++posts && response.writeHead(status).end(body);
      const said = await error('pve_snapshot', { vmid: 120, action: 'create', name: `s${status}` });
      expect(said).toMatch(new RegExp(`^${code}: .*\\(${status} .* gateway .*${fate} Proxmox`, 's'));
      expect(posts).toBe(1);
    }
    expect(writes()).toEqual([]);
  }, 20_000);

  test('makes another host take over', async () => {
    const { gateway, sim, connect } = await behindGateway();
    gateway.intercept = (_, response) => response.end('<html>Log in</html>');
    const { ok } = await connect({ env: { PVE_HOST: `${gateway.address},127.0.0.1:${sim.port}` } });
    expect((await ok('pve_guest', { vmid: 120 })).vmid).toBe(120);
  });
});

test('a ticket that expires twice is not taken for a wrong password', async () => {
  const { sim, connect } = await startLab();
  const login = { PVE_USERNAME: sim.admin.username, PVE_PASSWORD: sim.admin.password };
  const { error, ok } = await connect({ env: { PVE_TOKEN_ID: undefined, PVE_TOKEN_SECRET: undefined, ...login } });
  sim.fault({ path: /reset$/, times: 2, before: () => sim.expireTickets() });
  expect(await error('pve_power', { vmid: 120, action: 'reset' })).toMatch(
    /accepted the password .* rejected its ticket/,
  );
  await ok('pve_power', { vmid: 120, action: 'reset' });
  expect(sim.tasks).toHaveLength(1);
});
