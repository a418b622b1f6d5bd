import { writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSettings, SettingsError } from '../../src/core/settings/index.ts';
import { scratchFolder } from '../support/lab.ts';

const BASE = { PVE_HOST: 'oak', PVE_TOKEN_ID: 'mcp@pve!a', PVE_TOKEN_SECRET: 'sesame', PVE_CONFIG: devNull };

const cluster = (env) => readSettings({ PVE_CONFIG: devNull, ...env }).clusters[0];

test('the defaults are read-only and verified', () => {
  expect(cluster(BASE)).toMatchObject({
    connection: { hosts: [{ name: 'oak', port: 8006 }], trust: { kind: 'system' }, timeoutMs: 35_000 },
    policy: { allowWrites: false },
  });
});

test.each([
  [{ PVE_HOST: 'https://oak.example.test:8006/#v1:0:18' }, [['oak.example.test', 8006]]],
  [{ PVE_HOST: 'https://oak:8006/api2/json/' }, [['oak', 8006]]],
  [{ PVE_HOST: 'https://pve.example.test' }, [['pve.example.test', 443]]],
  [
    { PVE_HOST: ' "oak, elm:1" ', PVE_PORT: '9' },
    [
      ['oak', 9],
      ['elm', 1],
    ],
  ],
])('%o', (env, hosts) => {
  expect(cluster({ ...BASE, ...env }).connection.hosts.map(({ name, port }) => [name, port])).toEqual(hosts);
});

test.each([
  'ab'.repeat(32),
  ` "${'AB:'.repeat(31)}AB"\r\n`,
  `sha256 Fingerprint=${'AB:'.repeat(31)}AB`,
  `SHA256:${'ab'.repeat(32)}`,
  'AB '.repeat(32),
])('the pin %j replaces verification', (PVE_FINGERPRINT) => {
  const { trust } = cluster({ ...BASE, PVE_VERIFY_SSL: 'false', PVE_FINGERPRINT }).connection;
  expect(trust).toEqual({ kind: 'pins', pins: [Array(32).fill('AB').join(':')] });
});

test.each(['utf8', 'utf16le'] as const)(
  'a secret comes from a %s file, and a password keeps its spaces and quotes',
  (encoding) => {
    const file = join(scratchFolder(), 'secret');
    writeFileSync(file, '\ufeff "pass word"\r\n', encoding);
    expect(
      cluster({ PVE_HOST: 'oak', PVE_USERNAME: 'root@pam', PVE_PASSWORD_FILE: file }).connection.credentials.secret,
    ).toBe(' "pass word"');
  },
);

test.each([
  ['PVE_HOST', ''],
  ['PVE_HOST', 'http://oak'],
  ['PVE_HOST', 'https://root:sesame@oak'],
  ['PVE_PORT', '0'],
  ['PVE_TOKEN_ID', 'mcp@pve'],
  ['PVE_TOKEN_SECRET', 'sesame\nHost: x'],
  ['PVE_TOKEN_SECRET_FILE', '/no/such/file'],
  ['PVE_USERNAME', 'root@pam'],
  ['PVE_VERIFY_SSL', 'flase'],
  ['PVE_FINGERPRINT', 'AB:CD'],
  ['PVE_FINGERPRINT', ','],
  ['PVE_TIMEOUT', 'soon'],
  ['PVE_ALLOW_WRITES', 'maybe'],
  ['PVE_TOKEN_SECRET', '${env:PVE_SECRET}'],
  ['PVE_TOKEN_SECRET', 'PVEAPIToken=other@pve!a=sesame'],
  ['PVE_FINGERPRINT', 'ab'.repeat(20)],
  ['PVE_ALLOW_WRITE', 'false'],
  ['PVE_READ_ONLY', 'true'],
  ['PVE_PROTECTED', 'tag:prod'],
  ['PVE_PROTECTED_VMS', '100'],
  ['PVE_SCOPES', 'pool:lab'],
  ['PVE_SCOPE ', 'pool:lab'],
  ['PVE_MCP_DENY', 'exec'],
  ['PVE_DENI', 'exec'],
  ['PVE_CONFIRMATION', 'human'],
  ['PVE_TOOL', 'list'],
  ['PVE_CONFIG_FILE', 'clusters.toml'],
  ['PVE_CONFIG', 'clusters.toml'],
])('%s=%j stops the start, naming it and no secret', (name, value) => {
  const read = () => cluster({ ...BASE, [name]: value });
  expect(read).toThrow(name);
  expect(read).not.toThrow('sesame');
});

test('no text but a plain yes turns writes on', () => {
  fc.assert(
    fc.property(fc.string(), (value) => {
      try {
        return !cluster({ ...BASE, PVE_ALLOW_WRITES: value }).policy.allowWrites || /true|1|yes|on/i.test(value);
      } catch (error) {
        return error instanceof SettingsError;
      }
    }),
  );
});

test.each([
  { PVE_TOKEN_ID: 'PVEAPIToken=mcp@pve!a=sesame', PVE_TOKEN_SECRET: '' },
  { PVE_TOKEN_ID: '', PVE_TOKEN_SECRET: 'Authorization: PVEAPIToken=mcp@pve!a=sesame' },
  { PVE_TOKEN_ID: 'mcp@pve!a', PVE_TOKEN_SECRET: 'mcp@pve!a=sesame' },
  { PVE_TOKEN_ID: "'PVEAPIToken=mcp@pve!a'\r", PVE_TOKEN_SECRET: '\ufeff“sesame”\u200b ' },
])('the token in %j is understood', (env) => {
  expect(cluster({ ...BASE, ...env }).connection.credentials).toEqual({
    kind: 'token',
    id: 'mcp@pve!a',
    secret: 'sesame',
  });
});

test.each(['True', '1', 'yes', ' "ON"\r'])('%j is true', (PVE_ALLOW_WRITES) => {
  expect(cluster({ ...BASE, PVE_ALLOW_WRITES }).policy.allowWrites).toBe(true);
});

test("a bundle's blank field is unset", () => {
  const blank = ['PVE_SCOPE', 'PVE_FINGERPRINT', 'PVE_USERNAME', 'PVE_TOKEN_SECRET_FILE', 'PVE_ALLOW_WRITES'];
  const env = Object.fromEntries(blank.map((name) => [name, '${user_config.some_field}']));
  expect(cluster({ ...BASE, ...env })).toEqual(cluster(BASE));
});

test('a near miss of another setting is a warning, and an unrelated variable is left alone', () => {
  const env = {
    PVE_TIMOUT: '5',
    PVE_MCP_SERVICE_PORT: '80',
    PVE_NODE: 'oak',
    PVE_REFERENCE_DIR: 'x',
    PVE_LIVE_POOL: 'x',
  };
  expect(readSettings({ ...BASE, ...env }).warnings).toEqual([
    '"PVE_TIMOUT" is not a setting. Did you mean PVE_TIMEOUT?',
  ]);
});

test('a comment after a value is named as the cause', () => {
  expect(() => cluster({ ...BASE, PVE_HOST: 'oak # the first node' })).toThrow('A comment needs a line of its own');
});
