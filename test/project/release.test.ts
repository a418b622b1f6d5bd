import { spawnSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, test } from 'vitest';
import * as z from 'zod';
import manifest from '../../package.json' with { type: 'json' };
import lock from '../../package-lock.json' with { type: 'json' };
import registryEntry from '../../server.json' with { type: 'json' };
import { scratchFolder } from '../support/lab.ts';

const { version } = manifest;

/** Runs the check on the project's own files, with some replaced. */
function checkRelease(tag: string, replaced: Record<string, object | string> = {}) {
  const cwd = scratchFolder();
  const files = {
    'package.json': manifest,
    'package-lock.json': lock,
    'server.json': registryEntry,
    'CHANGELOG.md': `# Changelog\n\n## ${version}\n\n### Added\n\n- New\n\n## 0.0.1\n\n- Old\n`,
    ...replaced,
  };
  for (const [file, content] of Object.entries(files))
    writeFileSync(join(cwd, file), typeof content === 'string' ? content : JSON.stringify(content));
  return spawnSync(process.execPath, [resolve('scripts/check-release.js'), tag], { cwd, encoding: 'utf8', env: {} });
}

test('the files agree on the version, and the notes are its part of the changelog', () => {
  expect(checkRelease(`v${version}`)).toMatchObject({ status: 0, stderr: '', stdout: '### Added\n\n- New\n' });
});

test('a release is refused with every place that disagrees', () => {
  const { status, stdout, stderr } = checkRelease('v9.9.9', {
    'package-lock.json': { version: '9.9.9', packages: { '': {} } },
    'server.json': { name: 'org.example/other', version: '9.9.9', packages: [{ identifier: 'a', version: '9.9.9' }] },
    'CHANGELOG.md': `## Unreleased\n\n## ${version}\n`,
  });
  expect({ status, stdout }).toEqual({ status: 1, stdout: '' });
  expect(stderr.match(/^.+?(?= is | begins )/gm)).toEqual([
    'The tag',
    'version in package-lock.json',
    'packages[""].version in package-lock.json',
    'name in server.json',
    'version in server.json',
    'packages[0].identifier in server.json',
    'packages[0].version in server.json',
    'CHANGELOG.md',
  ]);
});

/** The registry's rules for the fields that we use. It is strict, so a new field fails until its rule is looked up. */
const registryRules = z.strictObject({
  $schema: z.literal('https://static.modelcontextprotocol.io/schemas/2025-12-11/server.schema.json'),
  name: z
    .string()
    .max(200)
    .regex(/^[a-z\d.-]+\/[\w.-]+$/i),
  title: z.string().min(1).max(100),
  description: z.string().min(1).max(100),
  version: z.string().max(255),
  packages: z.array(
    z.strictObject({
      registryType: z.literal('npm'),
      identifier: z.string(),
      version: z.string().regex(/^\d+\.\d+\.\d+/),
      transport: z.strictObject({ type: z.literal('stdio') }),
      environmentVariables: z.array(
        z.strictObject({
          name: z.string(),
          description: z.string(),
          format: z.enum(['string', 'number', 'boolean', 'filepath']).optional(),
          choices: z.array(z.string()).optional(),
          default: z.string().optional(),
          isSecret: z.boolean().optional(),
        }),
      ),
    }),
  ),
});

test("server.json follows the registry's rules, and marks the secrets", () => {
  const { description, packages } = registryRules.parse(registryEntry);
  expect(description).toBe(manifest.description);
  const variables = packages.flatMap(({ environmentVariables }) => environmentVariables);
  const secrets = variables.filter(({ isSecret }) => isSecret).map(({ name }) => name);
  expect(secrets).toEqual(['PVE_TOKEN_SECRET', 'PVE_PROXY', 'PVE_HEADERS']);
});
