// @module-tag slow
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { promisify } from 'node:util';
import { Client as ClientV1 } from '@modelcontextprotocol/sdk/client/index.js';
import { StdioClientTransport as StdioV1 } from '@modelcontextprotocol/sdk/client/stdio.js';
import { expect, onTestFinished, test, vi } from 'vitest';
import type { SimOptions } from '../../src/sim/index.ts';
import { BINARY, spawnServer } from '../support/binary.ts';
import { checkedSimulator, envFor, scratchFolder } from '../support/lab.ts';

const run = (args: string[], env = {}) =>
  promisify(execFile)(process.execPath, [BINARY, ...args], { env: { PVE_CONFIG: devNull, ...env } });

async function quickCluster(options?: SimOptions) {
  const sim = await checkedSimulator(options);
  Object.assign(sim.timings, { linkedClone: 50, start: 50, boot: 300, storageLock: 10, migrate: 50 });
  return { sim, env: envFor(sim, scratchFolder()) };
}

async function mainJob(call: (name: string, args: Record<string, unknown>) => Promise<unknown>) {
  expect(await call('pve_clone', { vmid: 'tpl-deb', name: 'web-b' })).toMatchObject({ status: 'done', vmid: 100 });
  expect(await call('pve_power', { vmid: 'web-b', action: 'start' })).toMatchObject({
    status: 'done',
    state: 'running',
  });
  expect(await call('pve_agent_exec', { vmid: 'web-b', command: ['echo', 'grüße'] })).toMatchObject({
    exit_code: 0,
    stdout: 'grüße\n',
  });
}

test('the v1 client does the main job', async () => {
  const { sim, env } = await quickCluster({ version: 8 });
  const client = new ClientV1({ name: 'test', version: '0' });
  await client.connect(new StdioV1({ command: process.execPath, args: [BINARY], env, stderr: 'ignore' }));
  onTestFinished(() => client.close());
  await client.listTools();
  await mainJob(async (name, args) => (await client.callTool({ name, arguments: args })).structuredContent);
  expect(sim.guest(100).executed).toHaveLength(1);
});

test.each([
  [false, '2025-11-25'],
  [true, '2026-07-28'],
])('the v2 client does the main job (modern: %s)', async (modern, revision) => {
  const { sim, env } = await quickCluster();
  const { client, ok } = await spawnServer(env, { modern });
  expect(client.getNegotiatedProtocolVersion()).toBe(revision);
  await mainJob(ok);
  expect(sim.guest(100).executed).toHaveLength(1);
});

test('--demo ignores the configured cluster', async () => {
  const { sim, env } = await quickCluster();
  await mainJob((await spawnServer({ ...env, PVE_ALLOW_WRITES: 'false' }, { args: ['--demo'] })).ok);
  expect(sim.requests).toEqual([]);
});

test.each(['shared', 'separate'])(
  '50 simultaneous clones from two processes with %s state give 50 guests',
  async (state) => {
    const { sim, env } = await quickCluster();
    const before = sim.guests.size;
    const servers = await Promise.all([
      spawnServer(env),
      spawnServer(state === 'shared' ? env : { ...env, PVE_STATE_DIR: scratchFolder() }),
    ]);
    const clones = await Promise.all(
      servers.flatMap(({ ok }, side) =>
        Array.from({ length: 25 }, async (_, index) => {
          let result = await ok('pve_clone', { vmid: 'tpl-deb', name: `many-${side}-${index}` });
          while (result.status === 'running') result = await ok('pve_wait', { handle: result.handle });
          return result;
        }),
      ),
    );
    expect(new Set(clones.map(({ vmid }) => vmid)).size).toBe(50);
    expect(clones.map(({ vmid }) => sim.guest(vmid).config.name)).toEqual(clones.map(({ name }) => name));
    expect(sim.guests.size).toBe(before + 50);
  },
);

test('after kill -9, a new process collects the result of a command', async () => {
  const { sim, env } = await quickCluster();
  const first = await spawnServer(env);
  const { handle } = await first.ok('pve_agent_exec', {
    vmid: 120,
    command: ['sh', '-c', 'sleep 3; echo late'],
    timeout: 0,
  });
  await first.kill();
  expect(await (await spawnServer(env)).ok('pve_wait', { handle })).toMatchObject({ status: 'done', stdout: 'late\n' });
  expect(sim.guest(120).executed).toHaveLength(1);
});

test.each([
  ['pve_clone', { vmid: 9000, name: 'web-b' }, /^done/],
  ['pve_agent_exec', { vmid: 120, command: ['id'] }, /^outcome_unknown/],
])('killed before the reply to its write, %s is repeated without a twin', async (name, args, outcome) => {
  const { sim, env } = await quickCluster();
  const writes = () => sim.requests.filter(({ method }) => method === 'POST');
  sim.fault({ method: 'POST', path: /./, effect: 'stall-reply' });
  const first = await spawnServer(env);
  const lost = first.ok(name, args).catch(() => 'lost');
  await vi.waitFor(() => expect(writes()).toHaveLength(1), 20_000);
  await first.kill();
  expect(await lost).toBe('lost');
  const { content } = await (await spawnServer(env)).client.callTool({ name, arguments: args });
  expect(content).toMatchObject([{ text: expect.stringMatching(outcome) }]);
  expect(writes()).toHaveLength(1);
});

test('with Proxmox down and TLS unverified, stdout holds only protocol messages', async () => {
  const { sim, env } = await quickCluster();
  await sim.close();
  const server = spawn(process.execPath, [BINARY], { env: { ...env, PVE_FINGERPRINT: '', PVE_VERIFY_SSL: 'false' } });
  const exited = once(server, 'exit');
  const messages = [
    {
      id: 1,
      method: 'initialize',
      params: { protocolVersion: '2024-11-05', capabilities: {}, clientInfo: { name: 'test', version: '0' } },
    },
    { method: 'notifications/initialized' },
    { id: 2, method: 'tools/list' },
    { id: 3, method: 'tools/call', params: { name: 'pve_list' } },
  ];
  server.stdin.write(messages.map((message) => `${JSON.stringify({ jsonrpc: '2.0', ...message })}\n`).join(''));
  const replies = [];
  for await (const line of createInterface(server.stdout)) if (replies.push(JSON.parse(line)) === 3) server.stdin.end();
  expect(replies).toMatchObject([
    { id: 1, result: { serverInfo: { name: 'pve-mcp' } } },
    { id: 2, result: { tools: expect.arrayContaining([expect.objectContaining({ name: 'pve_clone' })]) } },
    { id: 3, result: { isError: true, content: [{ text: expect.stringMatching(/^unreachable:/) }] } },
  ]);
  expect(await exited).toEqual([0, null]);
});

test('pve-mcp demo shows the main job with its progress', async () => {
  expect((await run(['demo'])).stdout).toMatch(
    /> pve_clone.*> pve_power.*> pve_agent_exec.*exit_code 0.*Linux web-b.*> pve_provision.*2 done.*192\.0\.2\.\d+.*> pve_diagnose.*backup/s,
  );
});

test('pve-mcp sim prints settings that reach it, and no configured cluster', async () => {
  const sim = spawn(process.execPath, [BINARY, 'sim', '--pve', '8'], { env: {} });
  onTestFinished(() => void sim.kill());
  const printed = String((await once(sim.stdout, 'data'))[0]);
  const real = { PVE_CONFIG: join(scratchFolder(), 'config.toml'), PVE_STATE_DIR: scratchFolder() };
  writeFileSync(real.PVE_CONFIG, 'not read');
  const script = `${printed}\n"$0" "$1" clone tpl-deb --json`;
  const { stdout } = await promisify(execFile)('/bin/sh', ['-c', script, process.execPath, BINARY], { env: real });
  expect([JSON.parse(stdout).status, readdirSync(real.PVE_STATE_DIR)]).toEqual(['done', []]);
});

test('help and version need no settings; serving names the one that is missing', async () => {
  expect((await run(['--help'])).stdout).toContain('pve-mcp demo');
  expect((await run(['--version'])).stdout).toMatch(/^\d+\.\d+\.\d+\n$/);
  await expect(run([])).rejects.toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringContaining('PVE_HOST is not set'),
  });
  await expect(run(['dmeo'])).rejects.toMatchObject({ stderr: expect.stringContaining('Did you mean demo?') });
});
