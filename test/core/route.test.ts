import { writeFileSync } from 'node:fs';
import { devNull } from 'node:os';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { formatHost } from '../../src/core/hosts.ts';
import { readSettings } from '../../src/core/settings/index.ts';
import { proxyFor } from '../../src/core/settings/route.ts';
import { type Env, scratchFolder } from '../support/lab.ts';

// These tests only read settings, and connect to nothing.

const BASE = { PVE_CONFIG: devNull, PVE_HOST: 'oak.lan.test', PVE_TOKEN_ID: 'a@pve!t', PVE_TOKEN_SECRET: 's' };
const connectionOf = (env: Env) => readSettings({ ...BASE, ...env }).clusters[0]!.connection;

test.each([
  [{}, 'squid.test:3128'],
  [{ https_proxy: 'https://other.test' }, 'other.test:443'],
  [{ PVE_PROXY: 'Off' }, undefined],
  [{ PVE_PROXY: '[::1]:8080', NO_PROXY: '*' }, '[::1]:8080'],
  [{ NO_PROXY: '*', HTTPS_PROXY: 'socks5://unusable.test' }, undefined],
  [{ no_proxy: 'a.test, .LAN.test' }, undefined],
  [{ NO_PROXY: 'lan.test:8006' }, undefined],
  [{ NO_PROXY: 'lan.test:443,an.test,10.0.0.0/8' }, 'squid.test:3128'],
  [{ PVE_HOST: '192.0.2.7', NO_PROXY: '192.0.2.0/24' }, undefined],
  [{ PVE_HOST: '192.0.2.7', NO_PROXY: '2.7,192.0.3.0/24,192.0.2.0/99' }, 'squid.test:3128'],
  [{ PVE_HOST: '2001:db8::7', NO_PROXY: '2001:db8::/32' }, undefined],
  [{ PVE_HOST: 'localhost' }, undefined],
  [{ PVE_HOST: '::1' }, undefined],
])('beside HTTPS_PROXY, %o leads through %s', (env, expected) => {
  const { hosts, route } = connectionOf({ HTTPS_PROXY: 'http://squid.test:3128/', ...env });
  const proxy = proxyFor(hosts[0]!, route);
  expect(proxy && formatHost(proxy.host)).toBe(expected);
});

test.each([
  [{ PVE_PROXY: 'socks5://ann:hush-hush@p.test' }, /^PVE_PROXY cannot be used: expected an HTTP proxy/],
  [{ PVE_HEADERS: 'hush-hush' }, /header 1 is not of the form/],
  [{ PVE_HEADERS: 'Authorization: Bearer hush-hush' }, /token takes the header Authorization/],
  [{ PVE_HEADERS: 'Content-Length: hush-hush' }, /sets the header Content-Length itself/],
])('%o stops the start, and is not repeated', (env, message) => {
  expect(() => connectionOf(env)).toThrow(message);
  expect(() => connectionOf(env)).not.toThrow(/hush/);
});

test("a machine's proxy of another kind is ignored with a warning, which does not repeat it", () => {
  const { clusters, warnings } = readSettings({ ...BASE, HTTPS_PROXY: 'socks5://ann:hush-hush@p.test' });
  expect(clusters[0]!.connection.route).toBeUndefined();
  expect(warnings).toEqual([expect.stringMatching(/^HTTPS_PROXY cannot be used, so .* directly.* PVE_PROXY/)]);
  expect(warnings.join()).not.toContain('hush');
});

test("headers keep their values in every notation, and so does a proxy's password", () => {
  const values = fc.dictionary(fc.stringMatching(/^x-[a-z]{1,8}$/), fc.stringMatching(/^\w[\w=;,./ ]{0,20}\w$/), {
    minKeys: 1,
  });
  fc.assert(
    fc.property(values, fc.string({ minLength: 1 }), (headers, password) => {
      const lines = Object.entries(headers).map(([name, value]) => `${name.toUpperCase()}: ${value}`);
      for (const PVE_HEADERS of [JSON.stringify(headers), lines.join('\r\n'), lines.join(', '), lines.join(';')]) {
        const { route } = connectionOf({ PVE_HEADERS, PVE_PROXY: `ann:${encodeURIComponent(password)}@p.test:1` });
        expect([route?.headers, route?.proxy?.login?.password]).toEqual([headers, password]);
      }
    }),
    { numRuns: 40 },
  );
});

test('each cluster of the config file has its own proxy and headers', () => {
  const PVE_CONFIG = join(scratchFolder(), 'config.toml');
  const cluster = (name: string, more: string) =>
    `[clusters.${name}]\nhost = "${name}.test"\ntoken_id = "a@pve!t"\ntoken_secret = "s"\n${more}\n`;
  writeFileSync(PVE_CONFIG, cluster('a', '') + cluster('b', 'proxy = false\nheaders = { X-Id = "1, X-No: 2" }'));
  const routes = readSettings({ PVE_CONFIG, HTTPS_PROXY: 'p.test:1' }).clusters.map(
    ({ connection }) => connection.route,
  );
  expect(routes).toMatchObject([
    { proxy: { setting: 'HTTPS_PROXY' } },
    { proxy: undefined, headers: { 'x-id': '1, X-No: 2' } },
  ]);
});
