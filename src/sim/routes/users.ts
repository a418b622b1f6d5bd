import { flag, integer, required, text } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { givenSettings } from '../api/settings.ts';
import { fail, forbid, rejectParams } from '../common/errors.ts';
import { type Acl, ownerOf, type SimUser } from '../model/access.ts';
import { splitList } from '../model/property-string.ts';

const userid = required(text({ format: 'pve-userid', maxLength: 64 }));
const TOKEN_PATH = '/access/users/{userid}/token/{tokenid}';
const TOKEN = { userid, tokenid: required(text({ pattern: '[A-Za-z][A-Za-z0-9._-]+' })) };
const LASTING = { comment: text(), expire: integer({ minimum: 0 }) };
const DETAILS = { ...LASTING, email: text(), enable: flag(), firstname: text(), lastname: text() };
const selfOrAdmin = { check: ['or', ['userid-param', 'self'], ['userid-group', ['User.Modify']]] };
const ACL_PATH =
  /^\/(|access(\/(groups|realm)(\/[\w.-]+)?)?|(nodes|storage)(\/[\w.-]+)?|pool(\/[\w.-]+){0,3}|vms(\/[1-9]\d{2,})?|(sdn|mapping)(\/[\w.-]+){0,4})$/;

function userOf({ cluster, caller, params }: Call<{ userid: string }>): SimUser {
  if (caller.id !== params.userid && !caller.can('/access/groups', 'User.Modify')) forbid();
  cluster.checkQuorum();
  return cluster.access.users.get(params.userid) ?? fail(`no such user ('${params.userid}')`);
}

const listUsers = route({
  method: 'GET',
  path: '/access/users',
  params: { enabled: flag(), full: flag() },
  permission: 'user',
  handle({ cluster: { access }, caller, params }) {
    const seesAll = caller.can('/access/groups', 'User.Modify', 'Sys.Audit');
    const tokensOf = (user: string) =>
      [...access.tokens]
        .filter(([id]) => ownerOf(id) === user)
        .map(([id, { privsep, details }]) => ({
          tokenid: id.split('!')[1],
          privsep: Number(privsep),
          expire: 0,
          ...details,
        }));
    return [...access.users]
      .filter(([id]) => seesAll || id === caller.id)
      .map(([id, { details }]) => ({
        userid: id,
        enable: 1,
        expire: 0,
        'realm-type': id.split('@').at(-1),
        ...details,
        ...(params.full && { groups: '', tokens: tokensOf(id).length > 0 ? tokensOf(id) : null }),
      }))
      .filter(({ enable }) => params.enabled === undefined || Boolean(enable) === params.enabled);
  },
});

const createUser = route({
  method: 'POST',
  path: '/access/users',
  params: { ...DETAILS, userid, password: text({ maxLength: 64 }), groups: text() },
  permission: {
    check: ['and', ['userid-param', 'Realm.AllocateUser'], ['userid-group', ['User.Modify'], 'groups_param', 'create']],
  },
  handle({ cluster, caller, params }) {
    const { userid: id, password = cluster.random.hex(20) } = params;
    const [group] = splitList(params.groups);
    caller.need(`/access/realm/${id.split('@').at(-1)}`, 'Realm.AllocateUser');
    caller.need('/access/groups', 'User.Modify');
    if (password.length < 8) rejectParams({ password: 'value must be at least 8 characters long' });
    cluster.checkQuorum();
    if (cluster.access.users.has(id)) fail(`create user failed: user '${id}' already exists`);
    if (group) fail(`create user failed: no such group '${group}'`);
    cluster.access.users.set(id, { password, acl: {}, details: givenSettings(DETAILS, params) });
  },
});

const createToken = route({
  method: 'POST',
  path: TOKEN_PATH,
  params: { ...TOKEN, ...LASTING, privsep: flag() },
  permission: selfOrAdmin,
  handle(call) {
    const { cluster, params } = call;
    const { privsep = true } = params;
    const id = `${params.userid}!${params.tokenid}`;
    userOf(call);
    if (cluster.access.tokens.has(id)) rejectParams({ tokenid: 'Token already exists.' });
    const token = { secret: cluster.random.uuid(), privsep, acl: {}, details: givenSettings(LASTING, params) };
    cluster.access.tokens.set(id, token);
    return { 'full-tokenid': id, info: { privsep: Number(privsep), ...token.details }, value: token.secret };
  },
});

const deleteToken = route({
  method: 'DELETE',
  path: TOKEN_PATH,
  params: TOKEN,
  permission: selfOrAdmin,
  handle(call) {
    const { userid: user, tokenid } = call.params;
    userOf(call);
    if (!call.cluster.access.tokens.delete(`${user}!${tokenid}`)) fail(`no such token '${tokenid}' for user '${user}'`);
  },
});

const readAcl = route({
  method: 'GET',
  path: '/access/acl',
  permission: 'user',
  handle: ({ cluster: { access }, caller }) =>
    [...access.users, ...access.tokens].flatMap(([ugid, { acl }]) =>
      Object.entries(acl)
        .filter(([path]) => caller.can('/access', 'Sys.Audit') || caller.mayModify(path))
        .flatMap(([path, roles]) =>
          roles.map((roleid) => ({ path, roleid, ugid, type: ugid.includes('!') ? 'token' : 'user', propagate: 1 })),
        ),
    ),
});

function aclOf({ cluster: { access } }: Call, id: string): Acl {
  const [user = '', token] = id.split('!');
  const owner = access.users.get(user) ?? fail(`ACL update failed: user '${user}' does not exist`);
  if (!token) return owner.acl;
  return access.tokens.get(id)?.acl ?? fail(`ACL update failed: no such token '${token}' for user '${user}'`);
}

/** Without `Permissions.Modify`, a caller can grant only privileges that it has. */
function checkMayGrant({ cluster, caller }: Call, path: string, role: string, verb: string): void {
  const privileges = cluster.access.privilegesOf(role) ?? fail(`ACL update failed: role '${role}' does not exist`);
  if (caller.can(path, 'Permissions.Modify')) return;
  const refusal = `Cannot ${verb} role '${role}' - requires 'Permissions.Modify'`;
  if (role === 'NoAccess') rejectParams({ role: refusal });
  if (!privileges.every((privilege) => caller.can(path, privilege)))
    rejectParams({ role: `${refusal} or superset of privileges.` });
}

const updateAcl = route({
  method: 'PUT',
  path: '/access/acl',
  params: {
    path: required(text()),
    roles: required(text()),
    users: text(),
    tokens: text(),
    groups: text(),
    propagate: flag(),
    delete: flag(),
  },
  permission: { check: ['perm-modify', '{path}'] },
  handle(call) {
    const { cluster, caller, params } = call;
    const path = `/${params.path.split('/').filter(Boolean).join('/')}`;
    const roles = splitList(params.roles);
    const [group] = splitList(params.groups);
    caller.needToModify(path);
    if (!params.users && !params.tokens && !group) {
      const why = "either 'users', 'groups' or 'tokens' is required.";
      rejectParams({ users: why, groups: why, tokens: why });
    }
    if (!params.delete && !ACL_PATH.test(path)) rejectParams({ path: `invalid ACL path '${params.path}'` });
    cluster.checkQuorum();
    for (const role of roles) checkMayGrant(call, path, role, params.delete ? 'remove' : 'add');
    if (group) fail(`ACL update failed: group '${group}' does not exist`);
    for (const acl of [...splitList(params.users), ...splitList(params.tokens)].map((id) => aclOf(call, id))) {
      const next = [...(acl[path] ?? []).filter((role) => !roles.includes(role)), ...(params.delete ? [] : roles)];
      if (next.length) acl[path] = next;
      else delete acl[path];
    }
  },
});

export const userRoutes: Route[] = [listUsers, createUser, createToken, deleteToken, readAcl, updateAcl];
