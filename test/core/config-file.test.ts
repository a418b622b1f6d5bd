import { chmodSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { narrow } from '../../src/core/policy.ts';
import { parseSelector, selects } from '../../src/core/selector.ts';
import { readSettings, SettingsError } from '../../src/core/settings/index.ts';
import { scratchFolder } from '../support/lab.ts';
import { configFile } from '../support/team.ts';

const LAB = '[clusters.lab]\nhost = "oak"\ntoken_id = "mcp@pve!a"\ntoken_secret = "sesame"\n';
const HASH = 'ab'.repeat(32);

const read = (text: string, env = {}) => readSettings({ PVE_CONFIG: configFile(text), ...env });

test('a file of format 1, with every kind of value', () => {
  const PVE_CONFIG = configFile(`format = 1
state_dir = "state"
[clusters.lab]
host = ["oak", "https://elm:8006/api2/json"]
port = 8007
token_id = "mcp@pve!a"
token_secret_file = "secret"
timeout = 2.5
allow_writes = "Yes"
deny = ["exec", "admin"]
scope = ["pool:lab", "tag:ci"]
protect = []
ssh_enabled = 1
node_hosts = { oak = "192.0.2.1:2222" }
[callers.ci]
token_sha256 = "${HASH.toUpperCase()}  -"
clusters = ["lab"]
[callers.ops]
group = "Cloud Ops"
`);
  writeFileSync(join(dirname(PVE_CONFIG), 'secret'), 'sesame\r\n');
  expect(readSettings({ PVE_CONFIG })).toMatchObject({
    stateDir: join(dirname(PVE_CONFIG), 'state'),
    clusters: [
      {
        name: 'lab',
        connection: {
          hosts: [
            { name: 'oak', port: 8007 },
            { name: 'elm', port: 8006 },
          ],
          credentials: { id: 'mcp@pve!a', secret: 'sesame' },
          timeoutMs: 2500,
        },
        policy: { allowWrites: true, deny: ['exec', 'admin'], scope: { text: 'pool:lab; tag:ci' }, protect: undefined },
        ssh: { nodeHosts: new Map([['oak', { name: '192.0.2.1', port: 2222 }]]) },
      },
    ],
    callers: [
      { name: 'ci', tokenSha256: HASH, clusters: ['lab'] },
      { name: 'ops', group: 'Cloud Ops' },
    ],
    warnings: [],
  });
});

test.each(['utf8', 'utf16le'] as const)('%s with a byte-order mark and CRLF reads the same', (encoding) => {
  const PVE_CONFIG = configFile('');
  writeFileSync(PVE_CONFIG, `\ufeff${LAB.replaceAll('\n', '\r\n')}`, encoding);
  expect(readSettings({ PVE_CONFIG }).clusters).toEqual(read(LAB).clusters);
});

test.each([
  [`${LAB}alow_writes = true`, /\[clusters.lab\] has the unknown key "alow_writes". Did you mean allow_writes/],
  [`${LAB}PVE_PROTECT = "tag:prod"`, /Did you mean protect/],
  [`${LAB}state_dir = "x"`, /belongs above the first table/],
  [`deny = "exec"\n${LAB}`, /belongs under \[clusters.NAME\] or under \[callers.NAME\]/],
  [LAB.replace('clusters', 'cluster'), /Did you mean clusters/],
  [LAB.replace('[clusters.lab]', '[[clusters]]'), /a table of its own/],
  [LAB.replace('lab', '"my lab"'), /A name is letters/],
  [LAB.replace('"sesame"', 'sesame'), /not TOML at line 4/],
  [`${LAB}allow_writes = True`, /line 5.*lower case/],
  [`${LAB}ssh_key = "C:\\Users\\me"`, /line 5.*single quotes/],
  [`${LAB}allow_writes = "maybe"`, /allow_writes in \[clusters.lab\] cannot be used: expected true or false/],
  [`${LAB}port =\u00a08006`, /line 5.*no-break space/],
  [`${LAB}scope = “tag:a”`, /line 5.*straight quotes/],
  [['```toml', LAB, '```'].join('\n'), /line 1.*backticks/],
  [`${LAB}scope = []`, /scope in \[clusters.lab\] cannot be used: it is empty/],
  [`${LAB}scope = "''"`, /it is empty/],
  [`${LAB}scope = ["pool:lab", "!tag:prod"]`, /only excludes/],
  [`${LAB}protect = '''\nvmid:100\nvmid:101\n'''`, /protect in .* a line break/],
  [`${LAB}${LAB.replace('lab', 'Lab')}`, /differ only in case/],
  [`${LAB}tools = ""`, /it is empty/],
  [`${LAB}scope = { pool = "lab" }`, /expected text/],
  [`format = 2\n${LAB}`, /newer pve-mcp/],
  [`${LAB}[callers.ci]\ndeny = "exec"`, /exactly one of/],
  [`${LAB}[callers.ci]\ntoken_sha256 = "sesame"`, /64 hex digits/],
  [
    `${LAB}[callers.ci]\ntoken_sha256 = "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855"`,
    /empty token/,
  ],
  [`${LAB}[callers.ci]\ngroup = ["a", "b"]`, /one, not a list/],
  [`${LAB}[callers.ci]\ngroup = "a"\nclusters = "lap"`, /no cluster "lap". Did you mean lab/],
  [`${LAB}[callers.ci]\ngroup = "a"\nhost = "elm"`, /belongs under \[clusters.NAME\]/],
  [`${LAB}[callers.a]\ngroup = "x"\n[callers.b]\ngroup = "x"`, /the same caller/],
  [`${LAB}[callers.a]\ngroup = "x"\n[callers.2]\ngroup = "y"`, /\[callers.2\] needs a letter/],
  [`${LAB}[callers.local]\ngroup = "x"`, /keeps that name/],
  ['', /names no cluster. Run pve-mcp setup/],
])('%j stops the start, with the cause and no secret', (text, message) => {
  expect(() => read(text)).toThrow(message);
  expect(() => read(text)).not.toThrow('sesame');
});

test('a selector may take several lines, and exclude, where its meaning is plain', () => {
  const text = `${LAB}protect = '''\nvmid:100,\n  101;\ntag:a\n'''\nscope = ["!tag:b pool:a", "pool:b"]`;
  expect(read(text).clusters[0]?.policy).toMatchObject({
    protect: { alternatives: parseSelector('vmid:100,101; tag:a').alternatives },
    scope: parseSelector('!tag:b pool:a; pool:b'),
  });
});

test('PVE_HOST adds the cluster named default, and policy in the environment only narrows the others', () => {
  const env = {
    PVE_HOST: 'elm',
    PVE_TOKEN_ID: 'a@pve!b=c',
    PVE_ALLOW_WRITES: '1',
    PVE_CONFIRM: 'off',
    PVE_DENY: 'exec',
  };
  expect(read(LAB, env).clusters).toMatchObject([
    { name: 'default', policy: { allowWrites: true, confirm: 'off', deny: ['exec'] } },
    { name: 'lab', policy: { allowWrites: false, confirm: 'auto', deny: ['exec'] } },
  ]);
  expect(read(`${LAB}ssh_enabled = true`, { PVE_SSH_ENABLED: 'no' }).clusters[0]?.ssh).toBeUndefined();
  expect(() => read(LAB.replace('lab', 'Default'), env)).toThrow(/Rename it/);
  expect(read(LAB, { PVE_TIMEOUT: '5' }).warnings).toEqual([expect.stringContaining('PVE_TIMEOUT')]);
});

test.runIf(process.platform === 'linux')("the platform's file is read if it is there, and should be private", () => {
  const XDG_CONFIG_HOME = scratchFolder();
  expect(() => readSettings({ XDG_CONFIG_HOME })).toThrow('PVE_HOST is not set');
  const file = join(XDG_CONFIG_HOME, 'pve-mcp', 'config.toml');
  mkdirSync(dirname(file));
  writeFileSync(file, LAB);
  chmodSync(file, 0o644);
  expect(readSettings({ XDG_CONFIG_HOME })).toMatchObject({
    clusters: [{ name: 'lab' }],
    warnings: [expect.stringContaining('chmod 600')],
  });
});

test('any line in a file is read or refused as a setting', () => {
  const PVE_CONFIG = configFile('');
  const key = fc.constantFrom('port', 'scope', 'deny', 'tools', 'fingerprint', 'node_hosts', '__proto__', 'a.b');
  const value = fc.oneof(
    fc.string(),
    fc.json(),
    fc.constantFrom('1979-05-27', 'inf', '[[1]]', '{a.b=1}', '9'.repeat(30)),
  );
  fc.assert(
    fc.property(key, value, (name, text) => {
      writeFileSync(PVE_CONFIG, `${LAB}ssh_enabled = true\n${name} = ${text}`);
      try {
        return !readSettings({ PVE_CONFIG }).clusters[0]?.policy.allowWrites;
      } catch (error) {
        return error instanceof SettingsError;
      }
    }),
  );
});

test('narrowed, a scope holds where both do, a protection where either does, and their texts say the same', () => {
  const term = fc.constantFrom('tag:a', '!tag:b', 'tag:b,c', 'vmid:100-101', '!vmid:102');
  const selector = fc
    .array(fc.array(term, { minLength: 1, maxLength: 2 }), { minLength: 1, maxLength: 3 })
    .map((parts) => parseSelector(parts.map((terms) => terms.join(' ')).join(' ; ')));
  const guest = fc.record({ vmid: fc.integer({ min: 100, max: 103 }), tags: fc.subarray(['a', 'b', 'c']) });
  const [{ policy }] = read(LAB).clusters;
  fc.assert(
    fc.property(selector, selector, guest, (a, b, facts) => {
      const { scope, protect } = narrow({ ...policy, scope: a, protect: a }, { scope: b, protect: b });
      expect(selects(scope, facts)).toBe(selects(a, facts) && selects(b, facts));
      expect(selects(protect, facts)).toBe(selects(a, facts) || selects(b, facts));
      for (const made of [scope, protect]) expect(parseSelector(made.text)).toEqual(made);
    }),
  );
});

test("the manual's example is a valid file", () => {
  const [, example = ''] = /```toml\n(state_dir.*?)```/s.exec(readFileSync('docs/reference/settings.md', 'utf8')) ?? [];
  const PVE_CONFIG = configFile(example);
  for (const name of ['prod', 'lab']) writeFileSync(join(dirname(PVE_CONFIG), `${name}.secret`), 'sesame');
  const { clusters, callers } = readSettings({ PVE_CONFIG });
  expect([...clusters, ...callers].map(({ name }) => name)).toEqual(['prod', 'lab', 'ci', 'support']);
});
