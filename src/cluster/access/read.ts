import { mapLimited } from '../../core/concurrency.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { Reading } from '../../core/reading.ts';
import { getGroups, getPoolMembers, getRealms, getRoles, getSecondFactors, getUsers } from '../../pve/api/access.ts';
import { getPools } from '../../pve/api/cluster.ts';
import { type Granted, getAcl, getPermissions } from '../../pve/api/permissions.ts';
import { AUDIT, grantLine } from '../../pve/privileges.ts';
import { splitList } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { type AccessConfig, type AclEntry, realmOf, type Token, type User } from './model.ts';

export interface AccessGap {
  /** `users` covers their tokens and groups too. */
  part: 'users' | 'entries' | 'pools' | 'second factors';
  /** A sentence with the cause and the remedy. */
  text: string;
}

/** Proxmox filters these lists without a word, unless the login holds one of the privileges on the path. */
const COMPLETE_WITH = {
  users: ['users, tokens and groups', '/access/groups', AUDIT.cluster, 'User.Modify'],
  'second factors': ['second factors', '/access/groups', AUDIT.cluster, 'User.Modify'],
  entries: ['permissions', '/access', AUDIT.cluster],
  pools: ['pools and their members', '/pool', AUDIT.pool],
} as const;

function gapsIn(part: AccessGap['part'], login: string, granted: Granted): AccessGap[] {
  const [what, path, ...anyOf] = COMPLETE_WITH[part];
  const [privilege] = anyOf;
  // Each pool is checked on its own path, so that privilege must propagate and must not be replaced further down.
  const hiding =
    part === 'pools'
      ? Object.keys({ [path]: 0, ...granted }).find(
          (at) =>
            `${at}/`.startsWith('/pool/') &&
            !(at === path ? Number(granted[at]?.[privilege]) : privilege in (granted[at] ?? {})),
        )
      : !anyOf.some((each) => each in (granted[path] ?? {})) && path;
  if (!hiding) return [];
  const text = `${what} could not be read in full: ${login} lacks ${privilege} on ${hiding}, so Proxmox leaves some out. To show them: ${grantLine(login, hiding, privilege)}`;
  return [{ part, text }];
}

async function readPools({ api }: Context): Promise<Reading<AccessConfig['pools'], AccessGap>> {
  const gaps: AccessGap[] = [];
  const pools = await mapLimited(await getPools(api), 8, async ({ poolid }): Promise<[string, string[]]> => {
    const members = await attempt(getPoolMembers(api, poolid));
    if (!(members instanceof Failure))
      return [poolid, members.map(({ vmid, storage }) => (vmid ? `/vms/${vmid}` : `/storage/${storage}`))];
    gaps.push({ part: 'pools', text: `the members of pool ${poolid} could not be read: ${members.message}` });
    return [poolid, []];
  });
  return new Reading(new Map(pools), gaps);
}

function toEntry({
  path,
  roleid,
  ugid = '',
  type,
  propagate = true,
}: Awaited<ReturnType<typeof getAcl>>[number]): AclEntry {
  return {
    path,
    type: type === 'group' || type === 'token' ? type : 'user',
    holder: ugid,
    role: roleid,
    propagates: propagate,
  };
}

/** The entries that the login may see. `readAccess` also tells whether those are all. */
export async function readEntries({ api }: Context): Promise<AclEntry[]> {
  return (await getAcl(api)).map(toEntry);
}

/** Reads users, tokens, groups, roles, pools and the ACL. */
export async function readAccess(context: Context): Promise<Reading<AccessConfig, AccessGap>> {
  const { api } = context;
  const [granted, userRows, groups, entries, roles, pools] = await Promise.all([
    getPermissions(api),
    getUsers(api, { full: true }),
    getGroups(api),
    readEntries(context),
    getRoles(api),
    readPools(context),
  ]);
  const users = userRows.map(
    ({ userid: id, enable = true, expire, groups: list, comment }): User => ({
      id,
      enabled: enable,
      expires: expire || undefined,
      groups: splitList(list),
      comment,
    }),
  );
  const tokens = userRows.flatMap(({ userid: user, tokens: rows = [] }) =>
    rows.map(
      ({ tokenid, privsep = true, expire, comment }): Token => ({
        id: `${user}!${tokenid}`,
        user,
        separated: privsep,
        expires: expire || undefined,
        comment,
      }),
    ),
  );
  const config = {
    users: new Map(users.map((user) => [user.id, user])),
    tokens: new Map(tokens.map((token) => [token.id, token])),
    groups: new Set([...groups.map(({ groupid }) => groupid), ...users.flatMap((user) => user.groups)]),
    entries,
    roles: new Map(roles.map(({ roleid, privs }) => [roleid, splitList(privs)])),
  };
  const gaps = (['users', 'entries', 'pools'] as const).flatMap((part) => gapsIn(part, api.login, granted));
  return pools.flatMap((members) => new Reading({ ...config, pools: members }, gaps));
}

export interface SecondFactors {
  /** The kinds that a user has set up and enabled, such as `totp`. Recovery keys alone are no second factor. */
  of(user: string): string[];
  /** Set if the user's realm demands a second factor, or leaves the login to an OpenID provider, which may. */
  byRealm(user: string): 'required' | 'provider' | undefined;
}

export async function readSecondFactors({ api }: Context): Promise<Reading<SecondFactors, AccessGap>> {
  const [granted, realms, rows] = await Promise.all([
    getPermissions(api),
    getRealms(api),
    attempt(getSecondFactors(api)),
  ]);
  const part = 'second factors';
  const isRead = !(rows instanceof Failure);
  const kinds = new Map(
    (isRead ? rows : []).map(({ userid, entries }) => [
      userid,
      [...new Set(entries.flatMap(({ type, enable = true }) => (enable && type !== 'recovery' ? type : [])))],
    ]),
  );
  return new Reading<SecondFactors, AccessGap>(
    {
      of: (user) => kinds.get(user) ?? [],
      byRealm(user) {
        const realm = realms.find((each) => each.realm === realmOf(user));
        return realm?.tfa ? 'required' : realm?.type === 'openid' ? 'provider' : undefined;
      },
    },
    isRead ? gapsIn(part, api.login, granted) : [{ part, text: `second factors could not be read: ${rows.message}` }],
  );
}
