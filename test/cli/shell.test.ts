// @module-tag slow
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { PNG } from 'pngjs';
import { expect, test, vi } from 'vitest';
import { COMMAND_NAMES } from '../../src/cli/shell/commands.ts';
import { spawnServer } from '../support/binary.ts';
import { outcomeOf, startCommand, startShellLab } from '../support/command-line.ts';
import { checkedSimulator, scratchFolder } from '../support/lab.ts';

const bare = (...words: string[]) => outcomeOf(startCommand(words));

test('help needs no settings, and names every command', async () => {
  const { stdout, code } = await bare('--help');
  expect(code).toBe(0);
  for (const name of [...COMMAND_NAMES, 'pve-mcp setup', 'pve-mcp doctor', 'pve-mcp serve'])
    expect(stdout).toContain(`\n  ${name} `);
  expect((await bare('help', 'clone')).stdout).toMatch(/^Usage: pve-mcp clone VMID.*--snapname/s);
  for (const name of ['agent-exec', 'demo', 'sim'])
    expect(await bare(name, '-h')).toMatchObject({
      code: 0,
      stdout: expect.stringContaining(`Usage: pve-mcp ${name}`),
    });
  expect(await bare('list')).toMatchObject({ code: 1, stdout: '', stderr: expect.stringContaining('pve-mcp setup') });
});

test.each([
  ['setup --hots x', /'--hots'\. Did you mean --host\? See pve-mcp setup --help\.$/],
  ['setup --level root', /--level cannot be used: expected read/],
  ['doctor grove', /'grove'\. See pve-mcp doctor --help\.$/],
  ['serve --listen 80', /--listen takes HOST:PORT/],
  ['sim --pve 7', /--pve cannot be used: expected 8, 9/],
  ['--verison', /Did you mean --version\? See pve-mcp --help\.$/],
])('%s is a usage error that names the remedy', async (line, message) => {
  const { code, stdout, stderr } = await bare(...line.split(' '));
  expect([code, stdout, stderr.trim()]).toEqual([2, '', expect.stringMatching(message)]);
});

test.each([8, 9] as const)(
  'clone, start, configure and a command on Proxmox %i, with nothing on stderr',
  async (version) => {
    const { sim, run } = await startShellLab({ version });
    expect(await run('clone tpl-deb --name web-b')).toMatchObject({
      code: 0,
      stdout: expect.stringMatching(/^done: web-b \(100\).*linked clone\nchange \w+\n$/),
      stderr: '',
    });
    await run('configure web-b --set cores=4 --set net0=tag=30');
    const { stdout } = await run('power web-b start --json');
    expect(JSON.parse(stdout)).toMatchObject({ status: 'done', vmid: 100, state: 'running' });
    expect(await run('agent-exec web-b -- uname -n')).toMatchObject({ code: 0, stdout: 'web-b\n', stderr: '' });
    expect(String(sim.guest(100).config.cores)).toBe('4');
    expect(sim.guest(100).config.net0).toContain('tag=30');
  },
);

test('--demo ignores the configured cluster', async () => {
  const { sim, run } = await startShellLab();
  expect(await run('--demo clone tpl-deb', { env: { PVE_ALLOW_WRITES: 'false' } })).toMatchObject({ code: 0 });
  expect(sim.requests).toEqual([]);
});

test('a list is whole, and in a pipe holds nothing but tab-separated rows', async () => {
  const { sim, run } = await startShellLab({ extraGuests: 600 });
  const { stdout, stderr } = await run('list --sort -vmid');
  const rows = stdout.trimEnd().split('\n');
  expect(rows.slice(1).map((row) => Number(row.split('\t')[0]))).toEqual([...sim.guests.keys()].sort((a, b) => b - a));
  expect(stderr).toBe('');
  expect((await run('list --limit 2')).stderr).toBe('total 605; for more, --offset 2\n');
  const { stdout: nodes } = await run('api /nodes --fields node,status');
  expect(
    nodes
      .trimEnd()
      .split('\n')
      .map((line) => JSON.parse(line)),
  ).toContainEqual({ node: 'oak', status: 'online' });
});

test.each([
  ['list', 141],
  ['doctor', 0],
  ['setup --help', 0],
  ['--version', 0],
])('a closed pipe ends %s quietly', async (line, code) => {
  const child = (await startShellLab()).start(line);
  child.stdout.destroy();
  const [stderr] = await Promise.all([text(child.stderr), once(child, 'close')]);
  expect([child.exitCode, stderr]).toEqual([code, '']);
});

test('a picture goes to a pipe as PNG', async () => {
  const { bytes } = await (await startShellLab()).run('console web-a');
  expect(PNG.sync.read(bytes).width).toBe(720);
});

test.each([
  ['clone tpl-deb --nmae x', {}, 2, /Did you mean --name\?/],
  ['clone tpl-deb --newid ten', {}, 2, /newid must be/],
  ['clone tpl-deb', { PVE_ALLOW_WRITES: 'false' }, 4, /denied: .*PVE_ALLOW_WRITES/],
  ['destroy web-a --stop --yes', { PVE_PROTECT: 'tag:prod' }, 4, /denied: .*PVE_PROTECT/],
  ['destroy web-a --stop --yes', { PVE_CONFIRM: 'human' }, 4, /at a terminal, without --yes/],
  ['destroy web-a --stop', {}, 4, /delete web-a \(120\).*Add --yes/s],
  ['guest nobody', {}, 5, /not_found: .*pve-mcp list/],
  ['clone tpl-deb --name web-a', {}, 6, /conflict/],
  ['agent-exec nobody -- true', {}, 255, /not_found/],
])('%s with %j changes nothing, and exits with %i', async (line, env, code, reason) => {
  const { run, writes } = await startShellLab();
  // A piped yes is not a confirmation.
  const outcome = await run(line, { env, input: 'yes\n' });
  expect(outcome).toMatchObject({ code, stdout: '', stderr: expect.stringMatching(reason) });
  expect(writes()).toEqual([]);
});

test.each(['auto', 'repeat'])('--yes confirms under PVE_CONFIRM=%s', async (mode) => {
  const { sim, run } = await startShellLab();
  expect(await run('destroy web-a --stop -y', { env: { PVE_CONFIRM: mode } })).toMatchObject({ code: 0, stderr: '' });
  expect(sim.guests.has(120)).toBe(false);
});

test('a script can look at the plan, and then confirm just that', async () => {
  const { sim, run } = await startShellLab();
  const { confirm, plan } = JSON.parse((await run('destroy web-a --stop --json')).stdout);
  expect(plan).toHaveLength(2);
  expect(await run(`destroy db-a --stop --confirm ${confirm}`)).toMatchObject({ code: 4 });
  expect(await run(`destroy web-a --stop --confirm ${confirm}`)).toMatchObject({ code: 0 });
  expect([sim.guests.has(120), sim.guests.has(130)]).toEqual([false, true]);
});

test('a change that fails for some guests exits with 3', async () => {
  const { sim, run } = await startShellLab();
  sim.taskFault({ type: 'qmstop', error: 'it is stuck' });
  expect(await run('power tag:prod stop')).toMatchObject({ code: 3, stdout: expect.stringContaining('it is stuck') });
});

test('Ctrl-C says how to go on, and both ways work without a second clone', async () => {
  const { sim, start, run, writes } = await startShellLab();
  const line = 'clone tpl-deb --name web-b --full --target ash';
  const child = start(line);
  sim.fault({ path: /\/tasks\/.*qmclone/, before: () => child.kill('SIGINT') });
  const { code, stderr } = await outcomeOf(child);
  const [, handle] = /pve-mcp wait (\w+).*pve-mcp cancel \1.*repeat the original command/s.exec(stderr) ?? [];
  expect(code, stderr).toBe(130);
  expect(await run(`wait ${handle}`)).toMatchObject({
    code: 9,
    stderr: expect.stringContaining('before its last step'),
  });
  expect(await run(line)).toMatchObject({ code: 0, stdout: expect.stringContaining(`change ${handle}`) });
  expect(writes().filter(({ path }) => path.endsWith('/clone'))).toHaveLength(1);
  expect(sim.guest(100).node).toBe('ash');
});

test('--timeout gives up waiting with 124; 0 only starts', async () => {
  const { sim, run } = await startShellLab();
  sim.timings.fullClone = 600_000;
  const { code, stdout } = await run('clone tpl-deb --full --timeout 0 --json');
  expect(code).toBe(0);
  expect(await run(`wait ${JSON.parse(stdout).handle} --timeout 0.2`)).toMatchObject({ code: 124, stdout: '' });
  await vi.waitFor(() => expect(sim.guests.has(100)).toBe(true));
});

test("a person can undo their assistant's change", async () => {
  const { sim, env, run } = await startShellLab();
  const { change } = await (await spawnServer(env)).ok('pve_power', { vmid: 'web-a', action: 'stop' });
  expect(await run(`undo ${change}`)).toMatchObject({ code: 0 });
  expect(sim.guest(120).state).toBe('running');
});

test('--cluster picks one of several, and may name the only one', async () => {
  const { sim, run } = await startShellLab();
  const other = await checkedSimulator();
  const config = join(scratchFolder(), 'config.toml');
  const { tokenId, tokenSecret } = other.admin;
  const keys = `host = "127.0.0.1:${other.port}"\nfingerprint = "${other.fingerprint}"\nallow_writes = true`;
  writeFileSync(config, `[clusters.far]\n${keys}\ntoken_id = "${tokenId}"\ntoken_secret = "${tokenSecret}"`, {
    mode: 0o600,
  });
  const env = { PVE_CONFIG: config };
  expect(await run('agent-exec web-a --cluster far -- uname', { env })).toMatchObject({ code: 0, stdout: 'Linux\n' });
  expect([sim.guest(120).executed.length, other.guest(120).executed.length]).toEqual([0, 1]);
  expect(await run('power web-a stop', { env })).toMatchObject({ code: 2, stderr: expect.stringContaining('far') });
  expect(JSON.parse((await run('list --json', { env })).stdout).total).toBe(10);
  expect(await run('--cluster default guest web-a')).toMatchObject({ code: 0 });
  expect(await run('guest web-a --cluster far')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no cluster "far". The only one is default'),
  });
});

test.each([
  ['destroy web-a', 'or give --stop to cut'],
  ['agent-exec web-a', "for a shell line sh -c '…'"],
])('%s is advised in the words of a shell', async (line, advice) => {
  expect((await (await startShellLab()).run(line)).stderr).toContain(advice);
});
