import { flag, required, text } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { fail, rejectParams, withPrefix } from '../common/errors.ts';
import type { Access, Acl, Holder } from '../model/access.ts';
import { splitList } from '../model/property-string.ts';

const ACL_PATH =
  /^\/(|access(\/(groups|realm)(\/[\w.-]+)?)?|(nodes|storage)(\/[\w.-]+)?|pool(\/[\w.-]+){0,3}|vms(\/[1-9]\d{2,})?|(sdn|mapping)(\/[\w.-]+){0,4})$/;

const readAcl = route({
  method: 'GET',
  path: '/access/acl',
  permission: 'user',
  handle({ cluster: { access }, caller }) {
    const seesAll = caller.can('/access', 'Sys.Audit');
    return access.holders().flatMap(([type, ugid, { acl, localAcl = {} }]) =>
      [localAcl, acl].flatMap((entries, propagate) =>
        Object.entries(entries)
          .filter(([path]) => seesAll || caller.mayModify(path))
          .flatMap(([path, roles]) => roles.map((roleid) => ({ path, roleid, ugid, type, propagate }))),
      ),
    );
  },
});

function holdersIn(access: Access, names: { groups?: string; users?: string; tokens?: string }): Holder[] {
  const token = (id: string): Holder => {
    const [user = '', name] = id.split('!');
    if (!access.users.has(user)) fail(`no such user ('${user}')`);
    return access.tokens.get(id) ?? fail(`no such token '${name}' for user '${user}'`);
  };
  return [
    ...splitList(names.groups).map((id) => access.groups.get(id) ?? fail(`group '${id}' does not exist`)),
    ...splitList(names.users).map((id) => access.users.get(id) ?? fail(`user '${id}' does not exist`)),
    ...splitList(names.tokens).map(token),
  ];
}

/** Without `Permissions.Modify`, a caller can grant only privileges that it has. */
function checkMayGrant({ cluster, caller }: Call, path: string, role: string, verb: string, propagates: boolean): void {
  const privileges = cluster.access.privilegesOf(role) ?? fail(`role '${role}' does not exist`);
  if (caller.can(path, 'Permissions.Modify')) return;
  const held = cluster.access.grants(caller.id, path);
  // The config's lock turns the 400 into plain text.
  const refuse = (why: string): never =>
    fail(`400 Parameter verification failed.\nrole: Cannot ${verb} role '${role}' ${why}`);
  if (role === 'NoAccess') refuse("- requires 'Permissions.Modify'");
  if (!privileges.every((privilege) => caller.can(path, privilege)))
    refuse("- requires 'Permissions.Modify' or superset of privileges.");
  if (propagates && !privileges.every((privilege) => held.get(privilege)))
    refuse("with propagation - requires 'Permissions.Modify' or propagated superset of privileges.");
}

function edit(acl: Acl, path: string, roles: string[], isWanted: boolean): void {
  const next = [...(acl[path] ?? []).filter((role) => !roles.includes(role)), ...(isWanted ? roles : [])];
  if (next.length > 0) acl[path] = next;
  else delete acl[path];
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
    const { delete: removing = false, propagate = true } = params;
    const path = `/${params.path.split('/').filter(Boolean).join('/')}`;
    const roles = splitList(params.roles);
    caller.needToModify(path);
    if (!params.users && !params.tokens && !params.groups) {
      const why = "either 'users', 'groups' or 'tokens' is required.";
      rejectParams({ users: why, groups: why, tokens: why });
    }
    if (!removing && !ACL_PATH.test(path)) rejectParams({ path: `invalid ACL path '${params.path}'` });
    cluster.checkQuorum();
    withPrefix('ACL update failed: ', () => {
      for (const role of roles) checkMayGrant(call, path, role, removing ? 'remove' : 'add', propagate && !removing);
      for (const holder of holdersIn(cluster.access, params)) {
        edit(holder.acl, path, roles, !removing && propagate);
        edit((holder.localAcl ??= {}), path, roles, !removing && !propagate);
      }
    });
  },
});

export const aclRoutes: Route[] = [readAcl, updateAcl];
