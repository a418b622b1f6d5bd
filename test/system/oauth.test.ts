import { setTimeout as pause } from 'node:timers/promises';
import {
  auth,
  type OAuthClientProvider,
  StreamableHTTPClientTransport,
  UnauthorizedError,
} from '@modelcontextprotocol/client';
import { decodeJwt, UnsecuredJWT } from 'jose';
import { expect, test, vi } from 'vitest';
import { connectHttp, ERAS, httpCluster, openSession, rpc, send, spawnServe } from '../support/http.ts';
import { CALLBACK, logIn, startIssuer } from './peers/oidc.ts';
import { LONG_TIMEOUT } from './peers/programs.ts';

/** What an application keeps for the SDK. It knows nothing of the issuer. */
function application() {
  const kept = new Map();
  const keep = (key: string) => (value: unknown) => void kept.set(key, value);
  const authProvider: OAuthClientProvider = {
    redirectUrl: CALLBACK,
    clientMetadata: { redirect_uris: [CALLBACK], token_endpoint_auth_method: 'none' },
    clientInformation: () => kept.get('client'),
    saveClientInformation: keep('client'),
    tokens: () => kept.get('tokens'),
    saveTokens: keep('tokens'),
    codeVerifier: () => kept.get('verifier'),
    saveCodeVerifier: keep('verifier'),
    discoveryState: () => kept.get('discovery'),
    saveDiscoveryState: keep('discovery'),
    redirectToAuthorization: keep('login page'),
  };
  return { authProvider, kept };
}

async function protectedServer() {
  const issuer = await startIssuer();
  const { sim, env } = await httpCluster(
    `oauth_issuer = "${issuer.url}"\noauth_scopes = "pve"\n[callers.ops]\ngroup = "admins"`,
  );
  return { issuer, sim, ...(await spawnServe({ ...env, PVE_HTTP_TOKEN: undefined })) };
}

test.each(ERAS)("the SDK's client finds the issuer, registers, logs in and makes a change (%s)", async (era) => {
  const { sim, url, logs } = await protectedServer();
  const { authProvider, kept } = application();
  await expect(connectHttp(url, undefined, { era, transport: { authProvider } })).rejects.toThrow(UnauthorizedError);
  await new StreamableHTTPClientTransport(new URL(url), { authProvider }).finishAuth(
    await logIn(kept.get('login page'), 'dan'),
  );

  const { ok } = await connectHttp(url, undefined, { era, transport: { authProvider } });
  expect(await ok('pve_clone', { vmid: 'tpl-deb', name: 'web-b' })).toMatchObject({ status: 'done', vmid: 100 });
  expect(sim.guest(100).config.name).toBe('web-b');
  await vi.waitFor(
    () => expect(logs()).toContainEqual(expect.objectContaining({ event: 'outcome', caller: 'ops:dan' })),
    LONG_TIMEOUT,
  );
  expect(JSON.stringify(logs())).not.toContain(kept.get('tokens').access_token);
});

test('missing, expired, unsigned and wrong-audience tokens get 401, and Proxmox sees no request', async () => {
  const { issuer, sim, url } = await protectedServer();
  const tokenFor = async (resource: string): Promise<string> => {
    const { authProvider, kept } = application();
    authProvider.validateResourceURL = () => Promise.resolve(new URL(resource));
    await auth(authProvider, { serverUrl: url });
    const { code, iss } = Object.fromEntries(await logIn(kept.get('login page'), 'dan'));
    await auth(authProvider, { serverUrl: url, authorizationCode: code, iss });
    return kept.get('tokens').access_token;
  };
  const [good, foreign] = [await tokenFor(url), await tokenFor(`${url}/other`)];
  issuer.tokenSeconds = 1;
  const expired = await tokenFor(url);
  // Its second, and the five by which clocks may differ.
  await pause(7000);
  const list = { session: await openSession(url, good), body: rpc('tools/call', { name: 'pve_list' }) };

  for (const [token, cause] of [
    [undefined, 'Send a token'],
    [expired, 'expired'],
    [new UnsecuredJWT(decodeJwt(good)).encode(), 'signed by'],
    [foreign, 'audience'],
  ] as const) {
    expect(await send(url, { ...list, token })).toMatchObject({
      status: 401,
      text: expect.stringContaining(cause),
      headers: { 'www-authenticate': expect.stringContaining('resource_metadata=') },
    });
  }
  expect([sim.requests, sim.connections]).toEqual([[], 0]);
  expect(await send(url, { ...list, token: good })).toMatchObject({
    status: 200,
    text: expect.stringContaining('web-a'),
  });
  expect(sim.requests).not.toEqual([]);
});
