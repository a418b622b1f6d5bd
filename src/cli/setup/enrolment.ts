import { Failure } from '../../core/errors.ts';
import { didYouMean, joinFirst, quote, shellWord } from '../../core/text.ts';
import {
  createPoolRequest,
  createRoleRequest,
  createTokenRequest,
  createUserRequest,
  getRoles,
  getUsers,
  updateAclRequest,
  updateRoleRequest,
} from '../../pve/api/access.ts';
import { getClusterGuests, getPools } from '../../pve/api/cluster.ts';
import { getAcl } from '../../pve/api/permissions.ts';
import type { Reader } from '../../pve/api/reader.ts';
import { ADMIN_CAUTION, type Grant, grantsFor, includesLevel, type Purpose, userFor } from '../../pve/levels.ts';
import type { ApiRequest } from '../../pve/request.ts';
import { splitList } from '../../pve/values.ts';
import { rolesFor } from '../../service/levels.ts';

const COMMENT = 'Made by pve-mcp setup';

/** One change to the cluster, as a command for a node's shell and as the request that does the same. */
export interface Step {
  line: string;
  request: ApiRequest;
}

/** What the cluster has already. */
export interface Existing {
  roles: Map<string, string[]>;
  user?: { active: boolean; tokens: string[] };
  grants: Grant[];
  pools: string[];
  templates: { vmid: number; pool?: string }[];
}

export async function readPools(api: Reader): Promise<string[]> {
  return (await getPools(api)).map(({ poolid }) => poolid);
}

export async function readExisting(api: Reader, purpose: Purpose, now: number): Promise<Existing> {
  const [roles, users, acl, pools, guests] = await Promise.all([
    getRoles(api),
    getUsers(api, { full: true }),
    getAcl(api),
    purpose.pool ? readPools(api) : [],
    purpose.pool ? getClusterGuests(api) : [],
  ]);
  const userid = userFor(purpose);
  const user = users.find((row) => row.userid === userid);
  return {
    roles: new Map(roles.map(({ roleid, privs }) => [roleid, splitList(privs)])),
    user: user && {
      active: user.enable !== false && (!user.expire || user.expire * 1000 > now),
      tokens: user.tokens?.map(({ tokenid }) => tokenid) ?? [],
    },
    grants: acl
      .filter(({ type, ugid }) => type === 'user' && ugid === userid)
      .map((row) => ({ path: row.path, role: row.roleid })),
    pools,
    templates: guests.filter(({ template }) => template),
  };
}

function step(words: string[], request: ApiRequest): Step {
  const options = Object.entries(request.params ?? {}).filter(([name]) => !/^(path|(role|user|pool)id)$/.test(name));
  const line = ['pveum', ...words, ...options.flatMap(([name, value]) => [`--${name}`, String(value)])];
  return { line: line.map(shellWord).join(' '), request };
}

/** Proxmox makes a nested pool only inside one that exists. */
function withParents(pool: string): string[] {
  return pool.split('/').map((_, index, names) => names.slice(0, index + 1).join('/'));
}

function poolSteps({ level, pool }: Purpose, pools: string[]): Step[] {
  if (!pool || pools.includes(pool)) return [];
  if (level === 'provision') {
    const missing = withParents(pool).filter((poolid) => !pools.includes(poolid));
    return missing.map((poolid) => step(['pool', 'add', poolid], createPoolRequest({ poolid })));
  }
  const known = pools.length > 0 ? `The pools are ${joinFirst(pools)}.` : 'The cluster has none.';
  throw new Failure('not_found', `there is no pool ${quote(pool)}. ${known}${didYouMean(pool, pools)}`);
}

function roleSteps(roleid: string, wanted: string[], { roles }: Existing): Step[] {
  const held = roles.get(roleid);
  // Early releases of 8 lack some privileges, and refuse a role that names one.
  const known = roles.get('Administrator') ?? wanted;
  const privs = wanted.filter((name) => known.includes(name) && !held?.includes(name)).join(',');
  if (!held) return [step(['role', 'add', roleid], createRoleRequest({ roleid, privs }))];
  const request = updateRoleRequest(roleid, { append: 1, privs });
  return privs ? [step(['role', 'modify', roleid], request)] : [];
}

/** The steps that the user still needs for this purpose. They only add rights; extra rights are listed in `surplus`. */
export function planRights(purpose: Purpose, major: number, existing: Existing): { steps: Step[]; surplus: string[] } {
  const userid = userFor(purpose);
  if (existing.user?.active === false) {
    throw new Failure(
      'conflict',
      `${userid} is disabled or has expired. If that is not meant: pveum user modify ${shellWord(userid)} --enable 1 --expire 0`,
    );
  }
  const templates = existing.templates.filter(({ pool }) => pool !== purpose.pool).map(({ vmid }) => vmid);
  const roles = rolesFor(purpose, major);
  const grants = grantsFor(purpose, templates);
  const missingFrom = (others: Grant[]) => (grant: Grant) =>
    !others.some((other) => other.path === grant.path && other.role === grant.role);
  const addUser = createUserRequest({ userid, comment: COMMENT });
  return {
    steps: [
      ...poolSteps(purpose, existing.pools),
      ...Object.entries(roles).flatMap(([role, privileges]) => roleSteps(role, privileges, existing)),
      ...(existing.user ? [] : [step(['user', 'add', userid], addUser)]),
      ...grants
        .filter(missingFrom(existing.grants))
        .map((grant) =>
          step(['acl', 'modify', grant.path], updateAclRequest({ path: grant.path, users: userid, roles: grant.role })),
        ),
    ],
    surplus: [
      ...Object.entries(roles).flatMap(([role, privileges]) => {
        const more = existing.roles.get(role)?.filter((name) => !privileges.includes(name)) ?? [];
        return more.length > 0 ? `${more.join(', ')} in the role ${role}` : [];
      }),
      ...existing.grants.filter(missingFrom(grants)).map((grant) => `${grant.role} on ${grant.path}`),
    ],
  };
}

/** The token inherits the rights of its user, which has no password and exists only for this token. */
export function tokenStep(userid: string, name: string): Step {
  return step(
    ['user', 'token', 'add', userid, name],
    createTokenRequest(userid, name, { privsep: 0, comment: COMMENT }),
  );
}

export function revokeLine(tokenId: string): string {
  return ['pveum', 'user', 'token', 'remove', ...tokenId.split('!')].map(shellWord).join(' ');
}

/** The whole enrolment as a script for a node's shell, written without asking the cluster. */
export function pveumScript(purpose: Purpose, major: number, tokenName: string): string {
  const { level, pool } = purpose;
  const userid = userFor(purpose);
  const { steps } = planRights(purpose, major, { roles: new Map(), grants: [], pools: [pool ?? ''], templates: [] });
  const forPool = [
    ...(pool ? withParents(pool) : []).map((each) => `# If the pool is new: pveum pool add ${shellWord(each)}`),
    ...(pool && level === 'provision'
      ? [
          '# For each template outside the pool that it may clone:',
          `# pveum acl modify /vms/VMID --users ${shellWord(userid)} --roles PVETemplateUser`,
        ]
      : []),
  ];
  return [
    `# Run as root on a node of Proxmox VE ${major}. A role or user that "already exists" does no harm.`,
    ...(level === 'admin' ? [`# ${ADMIN_CAUTION}`] : []),
    ...[...steps, tokenStep(userid, tokenName)].map(({ line }) => line),
    ...(major === 8 && includesLevel(level, 'provision')
      ? ['# Before 8.1.5 (libpve-access-control 8.1.2), leave Sys.AccessNetwork out of the role.']
      : []),
    ...forPool,
    '# Then, on this computer, with the secret that the token command showed:',
    `# pve-mcp setup --token-id ${shellWord(`${userid}!${tokenName}`)}`,
    '',
  ].join('\n');
}
