import { spawnSync } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import { scratchFolder } from '../support/lab.ts';

test.each([
  ['ops', '../guard/guard.ts', true],
  ['guard', '../pve/client.ts', true],
  ['cli', '../sim/index.ts', true],
  ['ops/clone', '../../tools/view.ts', false],
  ['ops', '../pve/client.ts', false],
  ['ops', '../pve/ssh.ts', false],
  ['tools', '@modelcontextprotocol/server', false],
  ['mcp', '../sim/index.ts', false],
  ['sim', '../core/text.ts', false],
  ['sim', 'node:child_process', false],
])('the linter on src/%s importing %s: allowed is %s', (layer, target, allowed) => {
  expectVerdict(layer, `export { thing } from '${target}';`, allowed);
});

test.each([
  ['mcp/http', "export { createServer } from 'node:https';", true],
  ['mcp/http', "export { request } from 'node:https';", false],
  ['mcp/http', "export * as https from 'node:https';", false],
  ['mcp/http', "export { thing } from '../../pve/client.ts';", false],
  ['mcp', "export { createServer } from 'node:https';", false],
  ['ui', "export type { Thing } from '../tools/view.ts';", true],
  ['ui', "export { thing } from '../tools/view.ts';", false],
  ['ui', "export { readFile } from 'node:fs';", false],
])('the linter on src/%s with %s: allowed is %s', expectVerdict);

function expectVerdict(layer: string, line: string, allowed: boolean) {
  const cwd = scratchFolder();
  mkdirSync(join(cwd, 'src', layer), { recursive: true });
  writeFileSync(join(cwd, 'src', layer, 'probe.ts'), `${line}\n`);
  copyFileSync('.oxlintrc.json', join(cwd, '.oxlintrc.json'));
  const { stdout, status } = spawnSync(process.execPath, [resolve('node_modules/oxlint/bin/oxlint')], {
    cwd,
    encoding: 'utf8',
  });
  expect([status, stdout.includes('no-restricted-imports')]).toEqual(allowed ? [0, false] : [1, true]);
}
