import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, posix, resolve } from 'node:path';
import { beforeAll, expect, test } from 'vitest';

const thing = (source: string) => `export { thing } from '${source}';`;
const POWER = 'features/guests/power';

const PROBES: [folder: string, line: string, isAllowed: boolean][] = [
  ['service', thing('../guard/guard.ts'), true],
  ['guard', thing('../pve/client.ts'), true],
  ['cli', thing('../sim/index.ts'), true],
  ['cli', thing('../guard/direct.ts'), true],
  ['jobs', thing('../toolkit/view.ts'), false],
  ['cluster', thing('../jobs/job.ts'), false],
  ['cluster', thing('../pve/client.ts'), false],
  ['jobs', thing('../pve/ssh.ts'), false],
  ['service', thing('@modelcontextprotocol/server'), false],
  ['mcp', thing('../sim/index.ts'), false],
  ['sim', thing('../core/text.ts'), false],
  ['sim', thing('node:child_process'), false],
  ['unlisted', thing('../core/text.ts'), false],
  [POWER, thing('./power.ts'), true],
  [POWER, thing('../destroy/index.ts'), true],
  [POWER, thing('../destroy/destroy.ts'), false],
  [POWER, thing('../../backups/restore/plan.ts'), false],
  [POWER, thing('../../../guard/direct.ts'), false],
  [POWER, thing('../../../guard/gateway.ts'), false],
  [POWER, thing('node:http'), false],
  [POWER, "export const load = () => import('node:fs');", false],
  [POWER, "export { isIP } from 'node:net';", true],
  [POWER, "export { connect } from 'node:net';", false],
  [POWER, "import 'node:net';", false],
  ['mcp/http', "export { createServer } from 'node:https';", true],
  ['mcp/http', "export { request } from 'node:https';", false],
  ['mcp/http', "export * as https from 'node:https';", false],
  ['mcp/http', thing('../../pve/client.ts'), false],
  ['mcp', "export { createServer } from 'node:https';", false],
  ['ui', "export type { Thing } from '../toolkit/view.ts';", true],
  ['ui', thing('../toolkit/view.ts'), false],
  ['ui', "export { readFile } from 'node:fs';", false],
];

let refused: string[];

beforeAll(() => {
  const cwd = mkdtempSync(join(tmpdir(), 'pve-mcp-test-'));
  for (const [index, [folder, line]] of PROBES.entries()) {
    mkdirSync(join(cwd, 'src', folder), { recursive: true });
    writeFileSync(join(cwd, 'src', folder, `probe-${index}.ts`), `${line}\n`);
  }
  for (const file of ['.oxlintrc.json', 'scripts/import-rules.js']) cpSync(file, join(cwd, file));
  writeFileSync(join(cwd, 'package.json'), '{ "type": "module" }');
  const oxlint = [resolve('node_modules/oxlint/bin/oxlint'), '--format=json', 'src'];
  const { diagnostics } = JSON.parse(spawnSync(process.execPath, oxlint, { cwd, encoding: 'utf8' }).stdout);
  rmSync(cwd, { recursive: true });
  refused = diagnostics.flatMap(({ code, filename }) => (code.includes('allowed-imports') ? filename : []));
});

test.each(PROBES.map((probe, index) => [...probe, index] as const))(
  'the linter on src/%s with %s: allowed is %s',
  (_, __, isAllowed, index) => {
    expect(refused.some((file) => file.endsWith(`probe-${index}.ts`))).toBe(!isAllowed);
  },
);

// The linter sees one file at a time, and folders can form a cycle where their files do not.
test.each([
  ['layers', 1],
  ['areas', 2],
  ['folders', Infinity],
])('no %s import each other in a cycle', (_, depth) => {
  const folderOf = (file: string) => posix.dirname(file).split('/').slice(0, depth).join('/');
  const files = readdirSync('src', { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.ts'));
  let edges = files
    .map((file) => file.replaceAll('\\', '/'))
    .flatMap((file) =>
      [...readFileSync(join('src', file), 'utf8').matchAll(/(?:from |import\()'(\.[^']+)'/g)].map(([, source]) => [
        folderOf(file),
        folderOf(posix.join(posix.dirname(file), source)),
      ]),
    )
    .filter(([from, to]) => from !== to);
  expect(edges).not.toEqual([]);
  // An edge is in no cycle if nothing leads to its start, or nothing leaves its end.
  for (let before = Infinity; edges.length < before; ) {
    before = edges.length;
    const [starts, ends] = [0, 1].map((side) => new Set(edges.map((edge) => edge[side])));
    edges = edges.filter(([from, to]) => ends.has(from) && starts.has(to));
  }
  expect([...new Set(edges.map((edge) => edge.join(' -> ')))]).toEqual([]);
});
