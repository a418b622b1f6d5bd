import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { exportJWK, generateKeyPair } from 'jose';
// @ts-expect-error It ships no types.
import Provider from 'oidc-provider';
import { onTestFinished } from 'vitest';

/** Never fetched: the browser below stops at it. */
export const CALLBACK = 'http://127.0.0.1/callback';

/** oidc-provider on loopback, with its own login pages. Whoever logs in is in the group `admins`. */
export async function startIssuer() {
  const server = createServer();
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const issuer = { url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, tokenSeconds: 600 };
  const { privateKey } = await generateKeyPair('RS256', { extractable: true });
  const provider = new Provider(issuer.url, {
    jwks: { keys: [await exportJWK(privateKey)] },
    cookies: { keys: ['for tests'] },
    scopes: ['openid', 'offline_access', 'pve'],
    ttl: { AccessToken: () => issuer.tokenSeconds },
    extraTokenClaims: () => ({ groups: ['admins'] }),
    features: {
      registration: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_: unknown, audience: string) => ({ audience, scope: 'pve', accessTokenFormat: 'jwt' }),
      },
    },
  });
  server.on('request', provider.callback());
  return issuer;
}

/** Does what a person and a browser do: logs in and consents. Gives the callback's parameters. */
export async function logIn(start: URL, login: string) {
  const cookies = new Map<string, string>();
  let [url, body]: [URL, URLSearchParams?] = [start];
  while (url.origin === start.origin) {
    const headers = { cookie: [...cookies.values()].join('; ') };
    const page = await fetch(url, { method: body ? 'POST' : 'GET', body, headers, redirect: 'manual' });
    for (const [cookie = ''] of page.headers.getSetCookie().map((line) => line.split(';')))
      cookies.set(cookie.replace(/=.*/, ''), cookie);
    const [location, html] = [page.headers.get('location'), await page.text()];
    const prompt = /name="prompt" value="(\w+)"/.exec(html)?.[1];
    if (!location && !prompt) throw new Error(`the issuer answered ${page.status}: ${html}`);
    body = location ? undefined : new URLSearchParams({ prompt: prompt ?? '', login, password: 'any' });
    url = new URL(location ?? url, url);
  }
  return url.searchParams;
}
