export const ROOT = 'root@pam';
export const NO_ACCESS = 'NoAccess';

interface Login {
  /** `name@realm` for a user, and `name@realm!token` for a token. */
  id: string;
  /** In seconds since the epoch. It is absent if the login never expires. */
  expires?: number;
  comment?: string;
}

export interface User extends Login {
  enabled: boolean;
  groups: readonly string[];
}

export interface Token extends Login {
  user: string;
  /** It has entries of its own, which its user's rights limit. Otherwise it has all of its user's. */
  separated: boolean;
}

export interface AclEntry {
  path: string;
  type: 'user' | 'group' | 'token';
  /** The id of the user, group or token. */
  holder: string;
  role: string;
  propagates: boolean;
}

/** Who may do what. */
export interface AccessConfig {
  users: ReadonlyMap<string, User>;
  tokens: ReadonlyMap<string, Token>;
  groups: ReadonlySet<string>;
  entries: readonly AclEntry[];
  /** The privileges of each role. */
  roles: ReadonlyMap<string, readonly string[]>;
  /** The ACL paths of each pool's guests and storages. */
  pools: ReadonlyMap<string, readonly string[]>;
}

/** The user of a token, or the user itself. A user's name may hold a `!`, but a realm's may not. */
export function ownerOf(id: string): string {
  return id.replace(/![^@!]*$/, '');
}

export function realmOf(id: string): string {
  return ownerOf(id).split('@').at(-1) ?? '';
}

/** Whether a user or token can log in. A token stops with its user. `now` is in milliseconds. */
export function stateOf({ users, tokens }: AccessConfig, id: string, now: number): 'active' | 'disabled' | 'expired' {
  const user = users.get(ownerOf(id));
  if (user?.enabled === false) return 'disabled';
  return [user, tokens.get(id)].some((login) => (login?.expires ?? Infinity) * 1000 < now) ? 'expired' : 'active';
}

/** When a user or token stops working, in seconds since the epoch. */
export function expiryOf({ users, tokens }: AccessConfig, id: string): number | undefined {
  const times = [users.get(ownerOf(id)), tokens.get(id)].flatMap((login) => login?.expires ?? []);
  return times.length > 0 ? Math.min(...times) : undefined;
}

/** An entry in words, such as "PVEVMUser on /pool/dev through group developers". */
export function describeEntry({ role, path, type, holder, propagates }: AclEntry): string {
  return `${role} on ${path}${propagates ? '' : ' only'}${type === 'group' ? ` through group ${holder}` : ''}`;
}
