import { forbid, rejectParams } from '../common/errors.ts';
import type { GuestConfig } from './guest.ts';
import { rolesOf, type Version } from './roles.ts';

export const ROOT = 'root@pam';

/** Role or privilege names by ACL path. Every entry propagates. */
export type Acl = Record<string, string[]>;

export interface SimUser {
  password: string;
  /** The one TOTP code that this user's second factor accepts. */
  totp?: string;
  /** `comment`, `enable`, `expire` and the like. */
  details?: GuestConfig;
  acl: Acl;
}

export interface SimToken {
  secret: string;
  privsep: boolean;
  details?: GuestConfig;
  acl: Acl;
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
  /** The roles that an administrator has added. */
  readonly customRoles = new Map<string, string[]>();

  readonly builtInRoles: Map<string, string[]>;
  private readonly poolsOf: (path: string) => string[];

  constructor(version: Version, poolsOf: (path: string) => string[]) {
    this.builtInRoles = rolesOf(version);
    this.poolsOf = poolsOf;
  }

  grants(principal: string, path: string): Grants {
    const owner = ownerOf(principal);
    const ownerAcl = owner === ROOT ? { '/': ['Administrator'] } : (this.users.get(owner)?.acl ?? {});
    const ofOwner = this.resolve(ownerAcl, path);
    const token = this.tokens.get(principal);
    if (!token?.privsep) return ofOwner;
    return new Map([...this.resolve(token.acl, path)].filter(([privilege]) => ofOwner.has(privilege)));
  }

  has(principal: string, path: string, privilege: string): boolean {
    const owner = ownerOf(principal);
    const allows = (acl: Acl) => this.rolesAt(acl, path).some(([role]) => this.privilegesOf(role)?.includes(privilege));
    const token = this.tokens.get(principal);
    if (token?.privsep && !allows(token.acl)) return false;
    return owner === ROOT || allows(this.users.get(owner)?.acl ?? {});
  }

  privilegesOf(role: string): string[] | undefined {
    return this.builtInRoles.get(role) ?? this.customRoles.get(role);
  }

  /** Whether the user or token, and a token's owner, are enabled and not expired. */
  isActive(principal: string, now: number): boolean {
    return [this.users.get(ownerOf(principal)), this.tokens.get(principal)].every((entry) => {
      const { enable = 1, expire = 0 } = entry?.details ?? {};
      return enable && (!expire || Number(expire) * 1000 > now);
    });
  }

  aclPaths(): string[] {
    return [...this.users.values(), ...this.tokens.values()].flatMap(({ acl }) => Object.keys(acl));
  }

  forgetPath(path: string): void {
    for (const { acl } of [...this.users.values(), ...this.tokens.values()]) delete acl[path];
  }

  private resolve(acl: Acl, path: string): Grants {
    const grants: Grants = new Map();
    for (const [role, propagate] of this.rolesAt(acl, path)) {
      for (const privilege of this.privilegesOf(role) ?? []) grants.set(privilege, grants.get(privilege) || propagate);
    }
    return grants;
  }

  /** A guest or storage also has the roles given on its pools. */
  private rolesAt(acl: Acl, path: string): [role: string, propagate: 0 | 1][] {
    const direct = nearestEntry(acl, path);
    const pooled = this.poolsOf(path).flatMap((pool) => nearestEntry(acl, `/pool/${pool}`));
    if (direct.includes('NoAccess') || pooled.includes('NoAccess')) return [];
    return [...direct.map((role): [string, 1] => [role, 1]), ...pooled.map((role): [string, 0] => [role, 0])];
  }
}

/** A deeper entry replaces those above it; they do not add up. */
function nearestEntry(acl: Acl, path: string): string[] {
  for (let at = path; at.startsWith('/'); at = at.slice(0, at.lastIndexOf('/'))) {
    const roles = acl[at];
    if (roles?.length) return roles;
  }
  return acl['/'] ?? [];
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

  needRootFor(params: Record<string, unknown>, ...names: string[]): void {
    const used = names.find((name) => params[name]);
    if (used && !this.isRoot) rejectParams({ [used]: 'Only root may use this option.' });
  }

  /** A user also owns what its tokens started. */
  owns(taskUser: string): boolean {
    return this.id === taskUser || this.id === ownerOf(taskUser);
  }
}
