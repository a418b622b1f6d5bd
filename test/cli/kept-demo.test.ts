// @module-tag slow

import { execFileSync } from 'node:child_process';
import {
  appendFileSync,
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { BINARY } from '../support/binary.ts';
import { outcomeOf, startCommand } from '../support/command-line.ts';
import { scratchFolder } from '../support/lab.ts';

function atHome() {
  const home = scratchFolder();
  const env = { HOME: home, XDG_STATE_HOME: home, PVE_STATE_DIR: join(home, 'real') };
  const folder = join(home, 'pve-mcp-demo/default');
  const run = (line: string) => outcomeOf(startCommand(['--demo', ...line.split(' ')], env));
  async function ok(line: string) {
    const { code, stdout, stderr } = await run(`--json ${line}`);
    expect(code, stderr).toBe(0);
    return JSON.parse(stdout);
  }
  const names = async (more = '') => (await ok(`list${more}`)).items.map(({ name }: { name: string }) => name);
  const keepers = () => readdirSync(join(folder, 'clusters'));
  /** Resolves once the process that now holds the cluster has closed its port. */
  function ending() {
    const { variables } = JSON.parse(readFileSync(join(folder, 'clusters', keepers()[0]!, 'address.json'), 'utf8'));
    const { pid } = JSON.parse(readFileSync(join(folder, 'processes', keepers()[0]!), 'utf8'));
    expect(variables.PVE_HOST).toMatch(/^127\.0\.0\.1:/);
    return () => vi.waitFor(() => expect(isRunning(pid)).toBe(false), 20_000);
  }
  return { home, env, folder, run, ok, names, keepers, ending };
}

/** Where nothing reaps orphans, an ended process stays as a zombie. */
function isRunning(pid: number) {
  try {
    return !/\) Z /.test(readFileSync(`/proc/${pid}/stat`, 'utf8'));
  } catch {
    return false;
  }
}

test('recipes of several commands work on one cluster, in private, apart from the real state folder', async () => {
  const { home, run, ok, names } = atHome();
  const { handle } = await ok('clone tpl-deb web-b --full --timeout 0');
  expect(await ok(`wait ${handle}`)).toMatchObject({ status: 'done', name: 'web-b' });
  await ok('start web-b');
  expect((await run('exec web-b hostname')).stdout).toBe('web-b\n');
  await ok('snapshot web-b create before');
  const { change } = await ok('configure web-b onboot=1');
  expect(await ok(`undo ${change}`)).toMatchObject({ status: 'done' });
  const { confirm } = JSON.parse((await run('rollback web-b before --json')).stdout);
  expect(await ok(`rollback web-b before --confirm ${confirm}`)).toMatchObject({ status: 'done' });
  expect((await ok('list changes')).items).toHaveLength(7);
  expect(await names(' --estate homelab')).not.toContain('web-b');

  expect(readdirSync(home)).toEqual(['pve-mcp-demo']);
  const modes = readdirSync(home, { recursive: true, encoding: 'utf8' }).map(
    (path) => statSync(join(home, path), { throwIfNoEntry: false })?.mode ?? 0,
  );
  expect(modes.filter((mode) => mode & 0o077)).toEqual([]);
});

test('an upgrade reaches the kept cluster, whose node is then up to date', async () => {
  const { ok } = atHome();
  const line = 'maintain oak --estate homelab --reboot never --yes';
  expect((await ok(line)).nodes[0].upgraded).toBeGreaterThan(0);
  expect(await ok(line)).toMatchObject({ nodes: [{ already: true }] });
});

test('commands that start at once share one cluster, and a reset ends it', async () => {
  const { run, ok, names, keepers, ending } = atHome();
  await Promise.all(['a', 'b', 'c'].map((name) => ok(`clone tpl-deb new-${name}`)));
  expect(await names()).toEqual(expect.arrayContaining(['new-a', 'new-b', 'new-c']));
  await vi.waitFor(() => expect(keepers()).toHaveLength(1), 20_000);
  const ended = ending();
  expect(await run('demo --reset')).toMatchObject({ code: 0 });
  await ended();
  expect(await run('list changes')).toMatchObject({
    code: 0,
    stderr: '',
    stdout: expect.not.stringContaining('clone'),
  });
  expect(await names()).not.toContain('new-a');
});

test('an unused cluster ends by itself, and the next command says that it has a new one', async () => {
  const { folder, run, ending } = atHome();
  await run('list changes');
  const ended = ending();
  utimesSync(join(folder, 'used'), 0, 0);
  await ended();
  expect(await run('list')).toMatchObject({ code: 0, stderr: expect.stringContaining('the earlier one has ended') });
});

test('another build of pve-mcp replaces the cluster, with a note', async () => {
  const { env, run, ok, ending } = atHome();
  await ok('clone tpl-deb web-b');
  const ended = ending();
  const newer = scratchFolder();
  cpSync(dirname(BINARY), newer, { recursive: true });
  writeFileSync(join(newer, 'package.json'), '{"type":"module"}');
  appendFileSync(join(newer, 'pve-mcp.js'), '\n// newer');
  const listed = execFileSync(process.execPath, [join(newer, 'pve-mcp.js'), 'list', '--demo'], { env, stdio: 'pipe' });
  expect(String(listed)).toMatch(/^(?!.*web-b).*web-a/s);
  await ended();
  expect((await run('list')).stderr).toContain('pve-mcp has changed');
});

test('where nothing can be kept, a command still gets a cluster', async () => {
  const { home, folder, run } = atHome();
  writeFileSync(join(home, 'pve-mcp-demo'), '');
  expect(await run('list')).toMatchObject({ code: 0, stderr: expect.stringContaining('only for this command') });
  expect(existsSync(folder)).toBe(false);
});

test('the demo prints the same each time, whatever was done to the kept cluster', async () => {
  const { run, ok } = atHome();
  await ok('clone tpl-deb web-b');
  const [first, second] = await Promise.all([run('demo'), run('demo')]);
  expect(first).toMatchObject({ code: 0, stdout: expect.stringContaining('Linux web-b') });
  expect(second.stdout).toBe(first.stdout);
});
