import { flag, required, text } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { givenSettings } from '../api/settings.ts';
import { fail, forbid, rejectParams } from '../common/errors.ts';
import type { SimToken } from '../model/access.ts';
import { LASTING, tokenInfo, tokensOf, userid } from './users.ts';

const TOKEN_PATH = '/access/users/{userid}/token/{tokenid}';
const TOKEN = { userid, tokenid: required(text({ pattern: '[A-Za-z][A-Za-z0-9._-]+' })) };
const SETTINGS = { ...TOKEN, ...LASTING, privsep: flag() };
const permission = { check: ['or', ['userid-param', 'self'], ['userid-group', ['User.Modify']]] };

/** A token does not count as its user's self. A missing user fails the same check. */
function checkOwner({ cluster, caller, params }: Call<{ userid: string }>): void {
  const mayManage = caller.id === params.userid || caller.reachesUser(params.userid, 'User.Modify');
  if (!mayManage || !cluster.access.users.has(params.userid)) forbid();
}

function tokenOf(call: Call<{ userid: string; tokenid: string }>): SimToken {
  const { userid: user, tokenid } = call.params;
  checkOwner(call);
  call.cluster.checkQuorum();
  return call.cluster.access.tokens.get(`${user}!${tokenid}`) ?? fail(`no such token '${tokenid}' for user '${user}'`);
}

const listTokens = route({
  method: 'GET',
  path: '/access/users/{userid}/token',
  params: { userid },
  permission,
  handle(call) {
    checkOwner(call);
    const tokens = tokensOf(call.cluster.access, call.params.userid);
    return tokens.map(([tokenid, token]) => ({ tokenid, ...tokenInfo(token) }));
  },
});

const createToken = route({
  method: 'POST',
  path: TOKEN_PATH,
  params: SETTINGS,
  permission,
  handle(call) {
    const { cluster, params } = call;
    const { privsep = true } = params;
    const id = `${params.userid}!${params.tokenid}`;
    checkOwner(call);
    cluster.checkQuorum();
    if (cluster.access.tokens.has(id)) rejectParams({ tokenid: 'Token already exists.' });
    const token = { secret: cluster.random.uuid(), privsep, acl: {}, details: givenSettings(LASTING, params) };
    cluster.access.tokens.set(id, token);
    return { 'full-tokenid': id, info: { privsep: Number(privsep), ...token.details }, value: token.secret };
  },
});

function update(call: Call<{ userid: string; tokenid: string; privsep?: boolean; regenerate?: boolean }>): object {
  const { cluster, params } = call;
  const token = tokenOf(call);
  token.privsep = params.privsep ?? token.privsep;
  token.details = { ...token.details, ...givenSettings(LASTING, params) };
  if (!params.regenerate) return tokenInfo(token);
  token.secret = cluster.random.uuid();
  return { ...tokenInfo(token), 'full-tokenid': `${params.userid}!${params.tokenid}`, value: token.secret };
}

const deleteToken = route({
  method: 'DELETE',
  path: TOKEN_PATH,
  params: TOKEN,
  permission,
  handle(call) {
    tokenOf(call);
    call.cluster.access.tokens.delete(`${call.params.userid}!${call.params.tokenid}`);
  },
});

export const tokenRoutes: Route[] = [
  listTokens,
  createToken,
  route({ method: 'PUT', path: TOKEN_PATH, params: SETTINGS, permission, versions: [8], handle: update }),
  route({
    method: 'PUT',
    path: TOKEN_PATH,
    params: { ...SETTINGS, regenerate: flag() },
    permission,
    versions: [9],
    handle: update,
  }),
  deleteToken,
];
