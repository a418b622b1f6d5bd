import { flag, integer, required, text } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { givenSettings } from '../api/settings.ts';
import { fail, forbid, rejectParams, withPrefix } from '../common/errors.ts';
import { type Access, ownerOf, type SimToken, type SimUser } from '../model/access.ts';
import { splitList } from '../model/property-string.ts';

export const userid = required(text({ format: 'pve-userid', maxLength: 64 }));
export const LASTING = { comment: text(), expire: integer({ minimum: 0 }) };
const DETAILS = { ...LASTING, email: text(), enable: flag(), firstname: text(), lastname: text() };
const USER_PATH = '/access/users/{userid}';
const TO_SEE = ['User.Modify', 'Sys.Audit'];

const realmOf = (id: string): string => id.split('@').at(-1) ?? '';

export function tokenInfo({ privsep, details }: SimToken): object {
  return { privsep: Number(privsep), expire: 0, ...details };
}

export function tokensOf(access: Access, user: string): [name: string, token: SimToken][] {
  return [...access.tokens].flatMap(([id, token]) =>
    ownerOf(id) === user ? [[id.slice(user.length + 1), token]] : [],
  );
}

function visibleUsers({ cluster, caller }: Call): [string, SimUser][] {
  return [...cluster.access.users].filter(([id]) => id === caller.id || caller.reachesUser(id, ...TO_SEE));
}

function userOf({ cluster, caller, params }: Call<{ userid: string }>, ...anyOf: string[]): SimUser {
  const user = cluster.access.users.get(params.userid) ?? fail(`no such user ('${params.userid}')`);
  return caller.reachesUser(params.userid, ...anyOf) ? user : forbid();
}

/** Without the privilege on all groups, a caller must name groups on which it has it. */
function needGroups({ caller }: Call, groups: string[]): void {
  if (caller.can('/access/groups', 'User.Modify')) return;
  for (const path of groups.length > 0 ? groups.map((group) => `/${group}`) : [''])
    caller.need(`/access/groups${path}`, 'User.Modify');
}

function checkGroups(access: Access, groups: string[]): string[] {
  const unknown = groups.find((group) => !access.groups.has(group));
  return unknown ? fail(`no such group '${unknown}'`) : [...new Set(groups)].sort();
}

const listUsers = route({
  method: 'GET',
  path: '/access/users',
  params: { enabled: flag(), full: flag() },
  permission: 'user',
  handle(call) {
    const { access } = call.cluster;
    const { enabled, full } = call.params;
    return visibleUsers(call)
      .map(([id, { details, groups = [] }]) => {
        const tokens = tokensOf(access, id).map(([tokenid, token]) => ({ tokenid, ...tokenInfo(token) }));
        return {
          userid: id,
          enable: 1,
          expire: 0,
          'realm-type': access.realms.get(realmOf(id))?.type,
          ...details,
          ...(full && { groups: groups.join(), tokens: tokens.length > 0 ? tokens : null }),
        };
      })
      .filter(({ enable }) => enabled === undefined || Boolean(enable) === enabled);
  },
});

const readUser = route({
  method: 'GET',
  path: USER_PATH,
  params: { userid },
  permission: { check: ['userid-group', TO_SEE] },
  handle(call) {
    const { details, groups = [] } = userOf(call, ...TO_SEE);
    const tokens = tokensOf(call.cluster.access, call.params.userid).map(
      ([name, token]) => [name, tokenInfo(token)] as const,
    );
    return { enable: 1, expire: 0, ...details, groups, tokens: tokens.length > 0 ? Object.fromEntries(tokens) : null };
  },
});

const createUser = route({
  method: 'POST',
  path: '/access/users',
  params: { ...DETAILS, userid, password: text({ maxLength: 64 }), groups: text() },
  permission: {
    check: ['and', ['userid-param', 'Realm.AllocateUser'], ['userid-group', ['User.Modify'], 'groups_param', 'create']],
  },
  handle(call) {
    const { cluster, caller, params } = call;
    const { access } = cluster;
    const { userid: id, password } = params;
    caller.need(`/access/realm/${realmOf(id)}`, 'Realm.AllocateUser');
    needGroups(call, splitList(params.groups));
    if (password !== undefined && password.length < 8)
      rejectParams({ password: 'value must be at least 8 characters long' });
    cluster.checkQuorum();
    withPrefix('create user failed: ', () => {
      if (access.users.has(id)) fail(`user '${id}' already exists`);
      const groups = checkGroups(access, splitList(params.groups));
      const details = givenSettings(DETAILS, params);
      access.users.set(id, { acl: {}, ...access.formerUsers.get(id), password, groups, details });
      access.formerUsers.delete(id);
    });
  },
});

const updateUser = route({
  method: 'PUT',
  path: USER_PATH,
  params: { ...DETAILS, userid, groups: text(), append: { ...flag(), requires: 'groups' } },
  permission: { check: ['userid-group', ['User.Modify'], 'groups_param', 'update'] },
  handle(call) {
    const { cluster, params } = call;
    const user = userOf(call, 'User.Modify');
    needGroups(call, splitList(params.groups));
    cluster.checkQuorum();
    const kept = params.append || params.groups === undefined ? (user.groups ?? []) : [];
    user.groups = withPrefix('update user failed: ', () =>
      checkGroups(cluster.access, [...kept, ...splitList(params.groups)]),
    );
    user.details = { ...user.details, ...givenSettings(DETAILS, params) };
  },
});

const deleteUser = route({
  method: 'DELETE',
  path: USER_PATH,
  params: { userid },
  permission: { check: ['and', ['userid-param', 'Realm.AllocateUser'], ['userid-group', ['User.Modify']]] },
  handle(call) {
    const { cluster, caller, params } = call;
    const { access } = cluster;
    caller.need(`/access/realm/${realmOf(params.userid)}`, 'Realm.AllocateUser');
    userOf(call, 'User.Modify');
    cluster.checkQuorum();
    for (const [name] of tokensOf(access, params.userid)) access.tokens.delete(`${params.userid}!${name}`);
    access.users.delete(params.userid);
  },
});

const listSecondFactors = route({
  method: 'GET',
  path: '/access/tfa',
  permission: 'user',
  handle: (call) =>
    visibleUsers(call)
      .filter(([, { totp }]) => totp)
      .map(([id]) => ({
        userid: id,
        entries: [{ id: 'totp-1', type: 'totp', description: 'phone', created: 1_700_000_000 }],
      })),
});

export const userRoutes: Route[] = [listUsers, readUser, createUser, updateUser, deleteUser, listSecondFactors];
