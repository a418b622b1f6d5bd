import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { BINARY } from '../support/binary.ts';
import { spawnServe } from '../support/http.ts';
import { checkedSimulator, envFor, scratchFolder } from '../support/lab.ts';
import { installed, run } from './peers/programs.ts';

const TOOLS = 'test/system/tools';
const [LEGACY, MODERN] = ['2025-11-25', '2026-07-28'];

const checker = (name: string) =>
  installed(resolve(TOOLS, 'node_modules/.bin', name), `npm ci --ignore-scripts --prefix ${TOOLS}`);

/** Settings under which every tool is offered. None is called over SSH. */
async function everyTool() {
  const nodes = 'oak:127.0.0.1,elm:127.0.0.1,ash:127.0.0.1';
  const optional = { PVE_SSH_ENABLED: 'true', PVE_NODE_HOSTS: nodes, PVE_UPLOAD_DIR: scratchFolder() };
  return { ...envFor(await checkedSimulator(), scratchFolder()), ...optional };
}

/** The others call the runner's own sample tools, or need a capability that we do not declare. */
const SCENARIOS = [
  ...['server-initialize', 'server-session-lifecycle', 'server-sse-multiple-streams', 'ping'].map((scenario) => [
    scenario,
    LEGACY,
  ]),
  ...['tools-list', 'resources-list', 'prompts-list', 'completion-complete', 'dns-rebinding-protection'].flatMap(
    (scenario) => [
      [scenario, LEGACY],
      [scenario, MODERN],
    ],
  ),
  ...['server-stateless', 'caching', 'http-header-validation', 'sep-2164-resource-not-found'].map((scenario) => [
    scenario,
    MODERN,
  ]),
] as [string, string][];

/** Checks that cannot pass without a sample tool. */
const NEED_SAMPLE_TOOLS: Record<string, string[]> = {
  'server-stateless': [
    'sep-2575-server-rejects-undeclared-capability',
    'sep-2575-missing-capability-http-400',
    'sep-2575-http-server-no-independent-requests-on-stream',
    'sep-2575-server-no-log-without-loglevel',
  ],
};

test.each(SCENARIOS)('conformance: %s in %s', async (scenario, revision) => {
  const runner = ['--import', `./${TOOLS}/node20.mjs`, checker('conformance'), 'server'];
  // The runner sends no token, and only the demo goes without one.
  const { url } = await spawnServe({}, '--demo');
  const folder = scratchFolder();
  const options = { url, scenario, 'spec-version': revision, 'output-dir': folder, timeout: 240_000 };
  const flags = Object.entries(options).map(([name, value]) => `--${name}=${value}`);
  const { output } = await run(process.execPath, [...runner, ...flags]);

  const checks: { id: string; status: string }[] = readdirSync(folder).flatMap((name) =>
    JSON.parse(readFileSync(join(folder, name, 'checks.json'), 'utf8')),
  );
  const having = (wanted: RegExp) => checks.filter(({ status }) => wanted.test(status)).map(({ id }) => id);
  expect(having(/FAILURE|WARNING/), output).toEqual(NEED_SAMPLE_TOOLS[scenario] ?? []);
  expect(having(/SUCCESS/), output).not.toEqual([]);
});

test.each(['legacy', 'modern'])("the Inspector's strict check finds nothing in any schema (%s)", async (era) => {
  const env = await everyTool();
  const home = scratchFolder();
  const config = join(home, 'servers.json');
  writeFileSync(config, JSON.stringify({ mcpServers: { pve: { command: process.execPath, args: [BINARY], env } } }));
  const flags = `--server pve --method tools/list --strict --protocol-era ${era} --connect-timeout 240000`.split(' ');
  const inspector = [checker('mcp-inspector'), '--cli', '--config', config, ...flags];
  // Otherwise it opens the user's keychain.
  const apart = { HOME: home, MCP_INSPECTOR_SECRET_STORE: 'memory' };
  const { code, stdout, stderr } = await run(process.execPath, inspector, apart);

  const findings = stderr.split('\n').filter((line) => line && !/^\[mcp-inspector\] .*secret/i.test(line));
  expect({ code, findings }).toEqual({ code: 0, findings: [] });
  const listed: { name: string }[] = JSON.parse(stdout).tools;
  const documented = readFileSync('docs/reference/tools.md', 'utf8').match(/(?<=^## )pve_\w+/gm);
  expect(listed.map(({ name }) => name)).toEqual(documented);
});
