import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { exportJWK, generateKeyPair, SignJWT, UnsecuredJWT } from 'jose';
import { expect, onTestFinished, test, vi } from 'vitest';
import {
  connectHttp,
  httpCluster,
  INITIALIZE,
  LONG_TIMEOUT,
  rpc,
  send,
  serveHere,
  tokenOf,
} from '../../support/http.ts';
import type { Env } from '../../support/lab.ts';

const CALLERS = `
[callers.carol]
subject = "id-carol"
allow_writes = false

[callers.ops]
group = "admins"
`;

/** A server whose issuer is a stand-in that serves metadata and keys. The system tests use a real one. */
async function withIssuer(settings: Env = {}, metadataPath = '/realm/.well-known/openid-configuration') {
  const { publicKey, privateKey } = await generateKeyPair('ES256');
  const pages: Record<string, object> = { '/keys': { keys: [{ ...(await exportJWK(publicKey)), kid: 'one' }] } };
  const standIn = createServer(({ url = '' }, response) => {
    response.writeHead(pages[url] ? 200 : 404).end(JSON.stringify(pages[url]));
  });
  await once(standIn.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => standIn.close().closeAllConnections());
  const origin = `http://127.0.0.1:${(standIn.address() as AddressInfo).port}`;
  const issuer = `${origin}/realm`;
  pages[metadataPath] = { issuer, jwks_uri: `${origin}/keys` };

  const { sim, env } = await httpCluster(CALLERS);
  const { url, logs } = await serveHere({ ...env, PVE_OAUTH_ISSUER: issuer, ...settings });
  const claims = { iss: issuer, aud: url, sub: 'id-carol', exp: Math.round(Date.now() / 1000) + 600 };
  const sign = (changes: object = {}, key: Parameters<SignJWT['sign']>[0] = privateKey, header = {}) =>
    new SignJWT({ ...claims, ...changes }).setProtectedHeader({ alg: 'ES256', kid: 'one', ...header }).sign(key);
  return {
    sim,
    url,
    logs,
    issuer,
    pages,
    claims,
    sign,
    open: (token?: string) => send(url, { token, body: INITIALIZE }),
  };
}

test('a 401 leads to the metadata, at the public address', async () => {
  const resource = 'https://example.com/pve/mcp';
  const { url, issuer, open, sign } = await withIssuer({ PVE_HTTP_URL: resource, PVE_OAUTH_SCOPES: 'pve, groups' });
  const path = '/.well-known/oauth-protected-resource/pve/mcp';
  expect((await open()).headers['www-authenticate']).toBe(
    `Bearer realm="pve-mcp", resource_metadata="https://example.com${path}", scope="pve groups"`,
  );
  expect(JSON.parse((await send(new URL(path, url))).text)).toMatchObject({
    resource,
    authorization_servers: [issuer],
    scopes_supported: ['pve', 'groups'],
  });
  const token = await sign({ aud: ['other', resource] });
  expect(await open(token)).toMatchObject({ status: 200 });
  // A proxy may pass the public path on as it is.
  expect(await send(new URL('/pve/mcp', url), { token, body: INITIALIZE })).toMatchObject({ status: 200 });
  expect(await open(tokenOf('http'))).toMatchObject({ status: 200 });
});

test('each fault of a token gets 401 with its cause, and the token stays out of the log', async () => {
  const { sim, logs, claims, sign, open } = await withIssuer();
  const { privateKey: stranger } = await generateKeyPair('ES256');
  const faults = [
    [await sign({ exp: claims.exp - 700 }), 'expired'],
    [await sign({ exp: undefined }), 'exp claim'],
    [await sign({ nbf: claims.exp }), 'nbf claim'],
    [await sign({ aud: 'other' }), 'audience'],
    [await sign({ aud: undefined }), 'audience'],
    [await sign({ iss: `${claims.iss}/` }), 'issuer must be'],
    [await sign({ sub: undefined, groups: ['admins'] }), 'no subject'],
    [await sign({}, stranger), 'signed by'],
    [await sign({}, stranger, { kid: 'two' }), 'signed by'],
    [await sign({}, new Uint8Array(32), { alg: 'HS256' }), 'signed by'],
    [new UnsecuredJWT(claims).encode(), 'signed by'],
    ['not-a-jwt', 'signed by'],
  ] as const;
  for (const [token, cause] of faults) {
    expect(await open(token)).toMatchObject({
      status: 401,
      text: expect.stringContaining(cause),
      headers: { 'www-authenticate': expect.stringContaining('error="invalid_token"') },
    });
  }
  expect(sim.requests).toEqual([]);
  for (const [token] of faults) expect(JSON.stringify(logs())).not.toContain(token);
});

test('a token with a thousand groups fits', async () => {
  const { open, sign } = await withIssuer();
  const groups = [...Array.from({ length: 1000 }, () => crypto.randomUUID()), 'admins'];
  expect(await open(await sign({ sub: 'id-dan', groups }))).toMatchObject({ status: 200 });
});

test('a subject comes before a group, a stranger is refused, and members of a group share nothing', async () => {
  const { url, logs, sign, open } = await withIssuer();
  const [carol, dan, eve] = await Promise.all(
    ['carol', 'dan', 'eve'].map((name) => sign({ sub: `id-${name}`, groups: ['admins'] })),
  );
  expect((await connectHttp(url, carol)).tools).not.toContain('pve_power');
  expect(await open(await sign({ sub: 'ops', groups: ['guests'] }))).toMatchObject({
    status: 403,
    text: expect.stringContaining('[callers.NAME]'),
  });

  const first = await connectHttp(url, dan);
  const { change: handle } = await first.ok('pve_power', { vmid: 'web-a', action: 'stop' });
  expect(logs()).toContainEqual(expect.objectContaining({ event: 'request', caller: 'ops:id-dan' }));
  expect(await (await connectHttp(url, eve)).error('pve_wait', { handle })).toMatch(/^not_found/);
  const ping = { session: first.transport.sessionId, body: rpc('ping') };
  expect(await send(url, { ...ping, token: eve })).toMatchObject({ status: 404 });
  // A renewed token keeps the session.
  expect(await send(url, { ...ping, token: await sign({ sub: 'id-dan', groups: 'admins' }) })).toMatchObject({
    status: 200,
  });
});

test.each([
  ['realm_access.roles', { realm_access: { roles: ['admins'] } }],
  ['https://example.com/groups', { 'https://example.com/groups': ['admins'] }],
])('groups can be in the claim %s, and the audience can be set', async (claim, groups) => {
  const settings = { PVE_OAUTH_GROUPS_CLAIM: claim, PVE_OAUTH_AUDIENCE: 'pve' };
  const { sign, open } = await withIssuer(settings, '/.well-known/oauth-authorization-server/realm');
  expect(await open(await sign({ sub: 'id-dan', aud: 'pve', ...groups }))).toMatchObject({ status: 200 });
  expect(await open(await sign({ sub: 'id-dan', aud: 'pve', groups: ['admins'] }))).toMatchObject({ status: 403 });
  expect(await open(await sign())).toMatchObject({ status: 401 });
});

test.each(['/realm/.well-known/openid-configuration', '/keys'])(
  'while the issuer fails at %s, a good token gets 503',
  { tags: 'slow' },
  async (path) => {
    const { pages, sign, open } = await withIssuer();
    const [token, whole] = [await sign(), { ...pages }];
    delete pages[path];
    expect(await open(token)).toMatchObject({ status: 503, text: expect.stringContaining(path) });
    expect(await open(tokenOf('http'))).toMatchObject({ status: 200 });
    expect(await open('not-a-jwt')).toMatchObject({ status: 401 });

    Object.assign(pages, whole);
    await vi.waitFor(async () => expect(await open(token)).toMatchObject({ status: 200 }), {
      ...LONG_TIMEOUT,
      interval: 300,
    });
    delete pages[path];
    expect(await open(token)).toMatchObject({ status: 200 });
  },
);

test('a token without kid is tried with each of several keys, and its claims are still checked', async () => {
  const { pages, claims, sign, open } = await withIssuer();
  const [other, stranger] = await Promise.all([generateKeyPair('ES256'), generateKeyPair('ES256')]);
  const { keys } = pages['/keys'] as { keys: object[] };
  keys.unshift({ ...(await exportJWK(other.publicKey)), kid: 'two' });
  const bare = { kid: undefined };
  for (const key of [undefined, other.privateKey])
    expect(await open(await sign({}, key, bare))).toMatchObject({ status: 200 });
  expect(await open(await sign({}, stranger.privateKey, bare))).toMatchObject({ status: 401 });
  expect(await open(await sign({ exp: claims.exp - 700 }, undefined, bare))).toMatchObject({
    status: 401,
    text: expect.stringContaining('expired'),
  });
});
