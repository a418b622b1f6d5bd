import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { parse } from 'smol-toml';
import { expect, test } from 'vitest';
import { configurationFor } from '../../../src/cli/setup/clients.ts';
import { editCluster } from '../../../src/cli/setup/toml-edit.ts';
import { LEVELS, purposeOf, userFor } from '../../../src/pve/levels.ts';

const plain = (value: unknown) => JSON.parse(JSON.stringify(value));

const PATHS = ['C:\\Program Files\\nodejs\\node.exe', 'C:\\Users\\tom\\new\\u0041', `/home/o'neil/"$HOME" \`id\` é#`];

test.each(PATHS)("%s survives each client's format", (path) => {
  const launch = { command: path, args: [`${path}.js`], env: { PVE_CONFIG: `${path}.toml` } };
  const text = (client: Parameters<typeof configurationFor>[0], platform = 'win32') =>
    configurationFor(client, launch, platform).text;
  for (const client of ['claude-desktop', 'claude-code', 'cursor', 'gemini'] as const)
    expect(JSON.parse(text(client))).toMatchObject({ mcpServers: { proxmox: launch } });
  expect(JSON.parse(text('vscode'))).toEqual({ servers: { proxmox: { type: 'stdio', ...launch } } });
  expect(plain(parse(text('codex')))).toEqual({
    mcp_servers: {
      proxmox: { ...launch, env: { ...launch.env, PVE_RESULTS: 'text' }, required: true, tool_timeout_sec: 900 },
    },
  });
  expect(JSON.parse(text('opencode'))).toEqual({
    mcp: { proxmox: { type: 'local', command: [path, `${path}.js`], environment: launch.env } },
  });
  const words = execFileSync('sh', ['-c', `claude() { printf '%s\\n' "$@"; }; ${text('claude-code', 'linux')}`]);
  expect(String(words).split('\n').slice(-8, -1)).toEqual([
    '--env',
    `PVE_CONFIG=${path}.toml`,
    '--env',
    'PVE_RESULTS=text',
    '--',
    path,
    `${path}.js`,
  ]);
});

test("a token's id gives back what it was made for", () => {
  const pool = fc.option(fc.stringMatching(/^[\w.-]{1,8}(\/[\w.-]{1,8}){0,2}$/), { nil: undefined });
  fc.assert(
    fc.property(fc.record({ level: fc.constantFrom(...LEVELS), pool }), (purpose) => {
      expect(purposeOf(`${userFor(purpose)}!laptop`)).toEqual(purpose);
    }),
  );
  expect(purposeOf('mcp-root@pve!laptop')).toBeUndefined();
});

test('an edit keeps the place, indent and comment of a key', () => {
  const before = '[clusters.a]\n  host = "x#y"  # first\n  port = 1 # gone\n\n# about b\n[clusters.b]\nhost = "z"';
  expect(editCluster(before, 'a', { host: 'new', port: undefined, allow_writes: true })).toBe(
    '[clusters.a]\n  host = "new"  # first\n  # gone\nallow_writes = true\n\n# about b\n[clusters.b]\nhost = "z"\n',
  );
});

test('any edit of any file changes its keys and no comment', () => {
  const values = ['"x # y"', "'C:\\a'", 'true', '[\n  "a",\n  "b",\n]', '"""\n[clusters.a]\nhost = 1\n"""'];
  const keys = fc.constantFrom('host', 'scope', 'fingerprint');
  const table = fc.dictionary(keys, fc.constantFrom(...values));
  const headers = fc.shuffledSubarray([
    '[ clusters . "a" ]',
    '[clusters.ab]',
    '[callers.a]',
    '[clusters.a.node_hosts]',
  ]);
  const value = fc.oneof(
    fc.string({ unit: 'grapheme' }),
    fc.boolean(),
    fc.array(fc.string({ size: 'medium' })),
    fc.constant(undefined),
  );
  const files = fc.tuple(headers, fc.array(table, { minLength: 4 }), fc.constantFrom('\n', '\r\n'));
  fc.assert(
    fc.property(files, fc.dictionary(keys, value), ([names, tables, eol], edits) => {
      const lines = names.flatMap((name, index) => [
        name,
        ...Object.entries(tables[index] ?? {}).map(([key, text]) => `${key} = ${text}`),
        '',
      ]);
      const before = lines.map((line, index) => `${line} # note ${index}.`.replaceAll('\n', eol)).join(eol);
      const after = editCluster(before, 'a', edits) ?? 'refused';
      const was = plain(parse(before));
      const clusters = { ...was.clusters, a: { ...was.clusters?.a, ...edits } };
      expect(plain(parse(after))).toEqual(plain({ ...was, clusters }));
      expect(after.match(/# note \d+\./g)).toEqual(before.match(/# note \d+\./g));
      expect(editCluster(after, 'a', edits)).toBe(after);
    }),
  );
});
