import { forbid, rejectParams } from '../common/errors.ts';
import type { GuestConfig } from './guest.ts';
import { rolesOf, type Version } from './roles.ts';

export const ROOT = 'root@pam';

/** Role or privilege names by ACL path. */
export type Acl = Record<string, string[]>;

/** A user, group or token, with its entries in the ACL. */
export interface Holder {
  acl: Acl;
  /** The entries that do not propagate. */
  localAcl?: Acl;
  /** `comment`, `enable`, `expire` and the like. */
  details?: GuestConfig;
}

export interface SimUser extends Holder {
  /** Without one, only the user's tokens work. */
  password?: string;
  /** The one TOTP code that this user's second factor accepts. */
  totp?: string;
  groups?: string[];
}

export interface SimToken extends Holder {
  secret: string;
  privsep: boolean;
}

export interface SimRealm {
  type: string;
  comment?: string;
  /** The kind of second factor that it demands of every user. */
  tfa?: string;
}

/** Privileges with their propagate flag. Presence means granted. */
export type Grants = Map<string, 0 | 1>;

const KNOWN_NAMES = new Set([...rolesOf(8).keys(), ...rolesOf(9).keys()]);

/** A name that only the other version knows is allowed but grants nothing, so that one ACL works on both versions. */
export function checkAcl(acl: Acl): Acl {
  const unknown = Object.values(acl)
    .flat()
    .find((name) => !KNOWN_NAMES.has(name));
  if (unknown) throw new Error(`'${unknown}' is neither a role nor a privilege`);
  return structuredClone(acl);
}

export function ownerOf(principal: string): string {
  return principal.split('!')[0] ?? principal;
}

export class Access {
  readonly users = new Map<string, SimUser>();
  readonly tokens = new Map<string, SimToken>();
  readonly groups = new Map<string, Holder>();
  /** Entries whose user is gone, as a realm's sync can leave them. A new user of that name gets them. */
  readonly formerUsers = new Map<string, Holder>();
  /** The pools of ids that no guest has. */
  readonly vacantMembers = new Map<string, string>();
  readonly realms = new Map<string, SimRealm>([
    ['pam', { type: 'pam', comment: 'Linux PAM standard authentication' }],
    ['pve', { type: 'pve', comment: 'Proxmox VE authentication server' }],
  ]);
  /** The roles that an administrator has added. */
  readonly customRoles = new Map<string, string[]>();

  readonly builtInRoles: Map<string, string[]>;
  private readonly poolsOf: (path: string) => string[];

  constructor(version: Version, poolsOf: (path: string) => string[]) {
    this.builtInRoles = rolesOf(version);
    this.poolsOf = poolsOf;
  }

  /** Like Proxmox's, this ignores whether the user or token is disabled or expired. */
  grants(principal: string, path: string): Grants {
    const [own, ...limits] = this.layersOf(principal, path).map((roles) => this.resolve(roles));
    const grants: Grants = own ?? new Map();
    for (const limit of limits) {
      for (const [privilege, propagate] of grants) {
        if (limit.has(privilege)) grants.set(privilege, limit.get(privilege) ? propagate : 0);
        else grants.delete(privilege);
      }
    }
    return grants;
  }

  has(principal: string, path: string, privilege: string): boolean {
    return this.layersOf(principal, path).every((roles) =>
      roles.some(([role]) => this.privilegesOf(role)?.includes(privilege)),
    );
  }

  privilegesOf(role: string): string[] | undefined {
    return this.builtInRoles.get(role) ?? this.customRoles.get(role);
  }

  /** Whether the user or token, and a token's owner, are enabled and not expired. */
  isActive(principal: string, now: number): boolean {
    return [this.users.get(ownerOf(principal)), this.tokens.get(principal)].every((entry) => {
      const { enable = 1, expire = 0 } = entry?.details ?? {};
      return enable && (!expire || Number(expire) >= Math.floor(now / 1000));
    });
  }

  holders(): [type: 'user' | 'group' | 'token', id: string, holder: Holder][] {
    const kinds = [
      ['user', this.users],
      ['user', this.formerUsers],
      ['group', this.groups],
      ['token', this.tokens],
    ] as const;
    return kinds.flatMap(([type, holders]) =>
      [...holders].map(([id, holder]): [typeof type, string, Holder] => [type, id, holder]),
    );
  }

  aclPaths(): string[] {
    return this.holders().flatMap(([, , { acl, localAcl }]) => Object.keys({ ...acl, ...localAcl }));
  }

  /** Removes the entries on a path and below it. */
  forgetPath(path: string): void {
    for (const acl of this.holders().flatMap(([, , holder]) => [holder.acl, holder.localAcl ?? {}]))
      for (const at of Object.keys(acl)) if (`${at}/`.startsWith(`${path}/`)) delete acl[at];
  }

  private resolve(roles: Roles): Grants {
    const grants: Grants = new Map();
    for (const [role, propagate] of roles) {
      for (const privilege of this.privilegesOf(role) ?? []) grants.set(privilege, grants.get(privilege) || propagate);
    }
    return grants;
  }

  /** A privilege is held if each layer has it. A separated token has its own layer, and then its user's. */
  private layersOf(principal: string, path: string): Roles[] {
    const owner = ownerOf(principal);
    const [user, token] = [this.users.get(owner), this.tokens.get(principal)];
    if (owner !== principal && !token) return [[]];
    const groups = user?.groups?.flatMap((group) => this.groups.get(group) ?? []) ?? [];
    const ofOwner: Roles = owner === ROOT ? [['Administrator', 1]] : this.rolesAt(user, groups, path);
    return token?.privsep ? [this.rolesAt(token, [], path), ofOwner] : [ofOwner];
  }

  /** A guest or storage also has the roles that are held on its pools. */
  private rolesAt(holder: Holder | undefined, groups: Holder[], path: string): Roles {
    const own = this.poolsOf(path);
    const pools = own.length > 0 ? own : [this.vacantMembers.get(path) ?? []].flat();
    const pooled = pools.flatMap((pool) => nearestRoles(holder, groups, `/pool/${pool}`));
    const roles: Roles = [...nearestRoles(holder, groups, path), ...pooled.map(([role]): Roles[number] => [role, 0])];
    return roles.some(([role]) => role === 'NoAccess') ? [] : roles;
  }
}

type Roles = [role: string, propagate: 0 | 1][];

function rolesOn(holder: Holder | undefined, at: string, isFinal: boolean): Roles {
  const flagged = (roles: string[] | undefined, propagate: 0 | 1): Roles =>
    roles?.map((role) => [role, propagate]) ?? [];
  return [...flagged(holder?.acl[at], 1), ...(isFinal ? flagged(holder?.localAcl?.[at], 0) : [])];
}

/** A deeper entry replaces those above it. On one path, a user's own entries hide those of its groups. */
function nearestRoles(holder: Holder | undefined, groups: Holder[], path: string): Roles {
  for (let at = path; ; at = at.slice(0, Math.max(0, at.lastIndexOf('/'))) || '/') {
    const own = rolesOn(holder, at, at === path);
    const roles = own.length > 0 ? own : groups.flatMap((group) => rolesOn(group, at, at === path));
    if (roles.length > 0 || at === '/') return roles;
  }
}

function privilegesToModify(path: string): string[] {
  const families: Record<string, string> = { storage: 'Datastore', vms: 'VM', pool: 'Pool' };
  const family = families[/^\/(storage|vms|pool)\/./.exec(path)?.[1] ?? ''];
  return ['Permissions.Modify', ...(family ? [`${family}.Allocate`] : [])];
}

/** The authenticated user or token behind a request. */
export class Caller {
  readonly id: string;
  private readonly access: Access;

  constructor(access: Access, id: string) {
    this.access = access;
    this.id = id;
  }

  /** True only for root's own login. Root's tokens do not count. */
  get isRoot(): boolean {
    return this.id === ROOT;
  }

  can(path: string, ...anyOf: string[]): boolean {
    return anyOf.some((privilege) => this.access.has(this.id, path, privilege));
  }

  need(path: string, ...anyOf: string[]): void {
    if (!this.can(path, ...anyOf)) forbid(`${path}, ${anyOf.join('|')}`);
  }

  mayModify(path: string): boolean {
    return this.can(path, ...privilegesToModify(path));
  }

  /** Checks the privileges that are needed to change the ACL of `path`. */
  needToModify(path: string): void {
    this.need(path, ...privilegesToModify(path));
  }

  /** Whether it holds one of the privileges on all groups, or on one that the user is in. */
  reachesUser(userid: string, ...anyOf: string[]): boolean {
    const groups = this.access.users.get(userid)?.groups ?? [];
    return ['', ...groups.map((group) => `/${group}`)].some((group) => this.can(`/access/groups${group}`, ...anyOf));
  }

  needRootFor(params: Record<string, unknown>, ...names: string[]): void {
    const used = names.find((name) => params[name]);
    if (used && !this.isRoot) rejectParams({ [used]: 'Only root may use this option.' });
  }

  /** A user also owns what its tokens started. */
  owns(taskUser: string): boolean {
    return this.id === taskUser || this.id === ownerOf(taskUser);
  }
}
