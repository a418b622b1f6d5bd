import { flag, required, text } from '../api/params.ts';
import { type Privilege, type Route, route } from '../api/route.ts';
import { fail, rejectParams, withPrefix } from '../common/errors.ts';
import type { Access } from '../model/access.ts';
import { splitList } from '../model/property-string.ts';

const ROLE = { roleid: required(text()), privs: text() };
const mayDefine: Privilege = { path: '/access', anyOf: ['Sys.Modify'] };

function define(access: Access, role: string, privileges: string[]): void {
  const unknown = privileges.find((privilege) => !access.privilegesOf('Administrator')?.includes(privilege));
  if (unknown) rejectParams({ privs: `invalid format - invalid privilege '${unknown}'\n` });
  access.customRoles.set(role, [...new Set(privileges)].sort());
}

const listRoles = route({
  method: 'GET',
  path: '/access/roles',
  permission: 'user',
  handle({ cluster: { access } }) {
    // The roles that stand for one privilege are the simulator's own.
    const builtIn = [...access.builtInRoles].filter(([roleid]) => !roleid.includes('.'));
    return [...builtIn, ...access.customRoles].map(([roleid, privileges]) => ({
      roleid,
      privs: privileges.toSorted().join(','),
      special: Number(access.builtInRoles.has(roleid)),
    }));
  },
});

const createRole = route({
  method: 'POST',
  path: '/access/roles',
  params: ROLE,
  permission: mayDefine,
  handle({ cluster, params: { roleid, privs } }) {
    if (/^pve/i.test(roleid))
      rejectParams({ roleid: "cannot use role ID starting with the (case-insensitive) 'PVE' namespace" });
    cluster.checkQuorum();
    withPrefix('create role failed: ', () => {
      if (cluster.access.privilegesOf(roleid)) fail(`role '${roleid}' already exists`);
      define(cluster.access, roleid, splitList(privs));
    });
  },
});

const updateRole = route({
  method: 'PUT',
  path: '/access/roles/{roleid}',
  params: { ...ROLE, append: { ...flag(), requires: 'privs' } },
  permission: mayDefine,
  handle({ cluster, params: { roleid, privs, append } }) {
    if (cluster.access.builtInRoles.has(roleid)) fail(`auto-generated role '${roleid}' cannot be modified`);
    cluster.checkQuorum();
    withPrefix('update role failed: ', () => {
      const before = cluster.access.customRoles.get(roleid) ?? fail(`role '${roleid}' does not exist`);
      define(cluster.access, roleid, [...(append ? before : []), ...splitList(privs)]);
    });
  },
});

export const roleRoutes: Route[] = [listRoles, createRole, updateRole];
