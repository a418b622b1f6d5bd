// @module-tag slow
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readSettings } from '../../src/core/settings/index.ts';
import { connectHttp, ERAS, httpCluster, serveHere, tokenOf } from '../support/http.ts';
import { scratchFolder, startLab } from '../support/lab.ts';

const CLONE = { vmid: 'tpl-deb', name: 'web-b', full: true, timeout: 3600 };
const DESTROY = { vmid: 'web-a', stop: true };

async function slowLab(options: Parameters<typeof startLab>[0]) {
  const lab = await startLab(options);
  lab.sim.timings.fullClone = 1_500_000;
  async function timed(...call: Parameters<typeof lab.ok>) {
    const began = lab.clock.now();
    return { ...(await lab.ok(...call)), seconds: Math.round((lab.clock.now() - began) / 1000) };
  }
  return { ...lab, timed };
}

describe.each(ERAS)('in the %s era', (era) => {
  test.each([
    ['codex-mcp-client', 290],
    ['gemini-cli-mcp-client', 590],
    ['claude-ai', 50],
  ])('every wait of %s ends after %i s, with the handle', async (clientName, seconds) => {
    const { timed, sim } = await slowLab({ era, clientName });
    const early = { status: 'running', seconds, warnings: [expect.stringContaining(`at most ${seconds} seconds`)] };
    const first = await timed('pve_clone', CLONE);
    expect(first).toMatchObject(early);
    const waits = [first.handle, sim.tasks.at(-1)?.upid].map((handle) => timed('pve_wait', { handle, timeout: 3600 }));
    expect(await Promise.all(waits)).toMatchObject([early, early]);
    const { warnings, ...short } = await timed('pve_wait', { handle: first.handle, timeout: 5 });
    expect([short.seconds, warnings]).toEqual([5, undefined]);
  });

  test.each([
    ['test', 'cancel', true],
    ['test', 'decline', false],
    ['codex-mcp-client', 'decline', true],
  ] as const)('when %s answers %s, PVE_CONFIRM=repeat is named: %s', async (clientName, action, isNamed) => {
    const { error, writes } = await startLab({ era, clientName, person: () => ({ action }) });
    expect([(await error('pve_destroy', DESTROY)).includes('PVE_CONFIRM=repeat'), writes()]).toEqual([isNamed, []]);
  });
});

test('a client with no known limit waits as long as it asks', async () => {
  const { timed } = await slowLab({});
  expect(await timed('pve_clone', { ...CLONE, timeout: 700 })).toMatchObject({ status: 'running', seconds: 700 });
});

test('a poll that hangs does not carry a wait for a task past the limit', async () => {
  const { timed, sim, clock } = await slowLab({ clientName: 'claude-ai' });
  await timed('pve_clone', CLONE);
  const hangsAt = clock.now() + 40_000;
  sim.fault({ path: /\/tasks/, times: 1000, effect: () => (clock.now() > hangsAt ? 'stall' : undefined) });
  const waited = await timed('pve_wait', { handle: sim.tasks.at(-1)?.upid, timeout: 3600 });
  expect(waited.status).toBe('running');
  expect(waited.seconds).toBeLessThanOrEqual(50);
});

test.each(ERAS)('over HTTP too, a %s client is known by its name', async (era) => {
  const { url } = await serveHere((await httpCluster()).env);
  const person = () => ({ action: 'decline' as const });
  const { error } = await connectHttp(url, tokenOf('ann'), { era, clientName: 'codex-mcp-client', person });
  expect(await error('pve_destroy', DESTROY)).toContain('PVE_CONFIRM=repeat');
});

test('the time that a person takes does not carry a wait past the limit', async () => {
  const lab = await slowLab({
    clientName: 'cursor-vscode',
    person: () => lab.clock.sleep(200_000).then(() => ({ action: 'accept', content: { confirm: true } })),
  });
  lab.sim.timings.stop = 1_000_000;
  expect(await lab.timed('pve_destroy', { ...DESTROY, timeout: 250 })).toMatchObject({
    status: 'running',
    seconds: 290,
  });
});

test('opencode hears of progress within each minute, also while Proxmox is slow to answer', async () => {
  const { ok, timed, sim, clock } = await slowLab({ clientName: 'opencode' });
  const heard = [clock.now()];
  const onprogress = () => void heard.push(clock.now());
  for (const path of [/cluster\/resources/, /9000\/config/]) sim.fault({ path, effect: 'stall' });
  await ok('pve_clone', { ...CLONE, dry_run: true }, { onprogress });
  expect(clock.now() - heard[0]).toBeGreaterThan(60_000);
  expect(await timed('pve_clone', { ...CLONE, timeout: 400 }, { onprogress })).toMatchObject({ seconds: 400 });
  expect(Math.max(...heard.slice(1).map((at, index) => at - heard[index]))).toBeLessThan(30_000);
});

test('an argument that a client adds is ignored, and a typo is not', async () => {
  const { ok, error } = await startLab();
  expect(await ok('pve_guest', { vmid: 120, wait_for_previous: true })).toMatchObject({ name: 'web-a' });
  expect(await error('pve_guest', { vmid: 120, wait_for_previos: true })).toMatch(/^invalid_input: unknown argument/);
});

test('results stay under 2,000 lines and 51,200 bytes, and say how to get the rest', async () => {
  const { call, ok } = await startLab();
  const write = (path: string, content: string) => ok('pve_guest_file', { vmid: 120, action: 'write', path, content });
  await write('/root/lines', 'a\n'.repeat(3000));
  await write('/root/wide', '漢'.repeat(19_000));
  for (const path of ['/root/lines', '/root/wide']) {
    const command = await call('pve_agent_exec', { vmid: 120, command: ['cat', path] });
    const file = await call('pve_guest_file', { vmid: 120, action: 'read', path });
    expect(command.text).toContain('pve_logs with handle');
    expect(file.text).toContain('offset');
    for (const { text } of [command, file, await call('pve_logs', { handle: command.data.change })]) {
      expect(text.split('\n').length).toBeLessThan(2000);
      expect(Buffer.byteLength(text)).toBeLessThan(51_200);
    }
  }
});

test.each([
  ['repeat', '', 'repeat'],
  ['repeat', 'confirm = "auto"', 'auto'],
  ['repeat', 'confirm = "human"', 'human'],
  ['off', '', 'auto'],
])('PVE_CONFIRM=%s and a cluster of the file with "%s" give %s', (PVE_CONFIRM, line, mode) => {
  const PVE_CONFIG = join(scratchFolder(), 'config.toml');
  const table = `[clusters.lab]\nhost = "127.0.0.1"\ntoken_id = "a@pve!b"\ntoken_secret = "not-a-secret"\n${line}`;
  writeFileSync(PVE_CONFIG, table, { mode: 0o600 });
  expect(readSettings({ PVE_CONFIG, PVE_CONFIRM }).clusters[0]?.policy.confirm).toBe(mode);
});
