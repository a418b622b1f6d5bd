import { writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSettings, SettingsError } from '../../src/core/settings.ts';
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

test('pins replace verification, with or without colons', () => {
  const { trust } = cluster({ ...BASE, PVE_VERIFY_SSL: 'false', PVE_FINGERPRINT: 'ab'.repeat(32) }).connection;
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
