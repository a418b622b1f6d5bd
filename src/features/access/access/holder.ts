import { type AccessConfig, type AclEntry, ownerOf, realmOf } from '../../../cluster/access/model.ts';
import { plainText } from '../../../core/amounts.ts';
import { Failure } from '../../../core/errors.ts';
import { isNearMiss } from '../../../core/near-miss.ts';
import { didYouMean, joinFirst, noSuch, quote } from '../../../core/text.ts';

const DEFAULT_REALM = 'pve';
const DEFAULT_TOKEN = 'api';
const LONGEST_USER = 64;

/** Whom a call is about. `id` is the token's if there is one, and `account` is the user or group. */
export interface Holder {
  type: AclEntry['type'];
  id: string;
  account: string;
}

/** The name as the cluster spells it. A name with the very same case wins over its twins. */
export function respell(what: string, typed: string, names: Iterable<string>): string | undefined {
  const twins = [...names].filter((name) => name.toLowerCase() === typed.toLowerCase());
  if (twins.length > 1 && !twins.includes(typed))
    throw new Failure('ambiguous', `the ${what} ${typed} could mean ${twins.join(' or ')}. Write one of these.`);
  return twins.includes(typed) ? typed : twins[0];
}

export const nameOf = (user: string): string => user.slice(0, user.lastIndexOf('@'));

function findAccount({ users, groups }: AccessConfig, typed: string): string | undefined {
  const whole = respell('user', typed, users.keys());
  if (whole) return whole;
  const isTyped = (name: string): boolean => name.toLowerCase() === typed.toLowerCase();
  const matches = [
    ...[...users.keys()].filter((user) => isTyped(nameOf(user))),
    ...[...groups].filter(isTyped).map((group) => `@${group}`),
  ];
  if (matches.length > 1)
    throw new Failure('ambiguous', `the user ${typed} could mean ${joinFirst(matches)}. Write one of these.`);
  return matches[0]?.replace(/^@/, '');
}

/** Refuses a name that Proxmox would take, though nobody could log in with it or it is most likely a slip. */
function nameNewUser({ users, groups }: AccessConfig, realms: string[], typed: string): string {
  const [name, typedRealm] = typed.includes('@') ? [nameOf(typed), realmOf(typed)] : [typed, DEFAULT_REALM];
  const realm = respell('realm', typedRealm, realms);
  if (!realm) {
    const asAddress = typedRealm.includes('.')
      ? ` For an e-mail address as the name, write ${typed}@${DEFAULT_REALM}.`
      : '';
    throw new Failure('not_found', noSuch('realm', typedRealm, realms) + asAddress);
  }
  const id = `${name}@${realm}`;
  if (name === '' || id.length > LONGEST_USER)
    throw new Failure(
      'invalid_input',
      `user ${quote(id)} must have a name, and at most ${LONGEST_USER} characters with its realm.`,
    );
  const isBare = !typed.includes('@');
  const meant = [
    ...[...users.keys()].filter((user) => (isBare || realmOf(user) === realm) && isNearMiss(name, nameOf(user))),
    ...[...groups].flatMap((group) => (isBare && isNearMiss(name, group) ? `@${group}` : [])),
  ];
  if (meant.length === 0) return id;
  throw new Failure(
    'not_found',
    `there is no user ${id}. Did you mean ${meant.join(' or ')}? None was made, since the names are so alike. If it is someone else, first call pve_api ${JSON.stringify({ method: 'POST', path: '/access/users', params: { userid: id } })}, with expire (in seconds since 1970) among the params if the user is to expire.`,
  );
}

function noSuchUser({ users, entries }: AccessConfig, typed: string): Failure {
  const advice = entries.some(({ holder }) => holder === typed)
    ? ' Entries are left for it, which Proxmox cannot edit without the user. To clear them, make the user and delete it again with pve_api.'
    : `${didYouMean(typed, [...users.keys(), ...[...users.keys()].map(nameOf)])} pve_list with kind access shows the users.`;
  return new Failure('not_found', `there is no user ${quote(typed)}.${advice}`);
}

/** A comma or semicolon would make Proxmox read the name as several. */
function checkUserName(typed: string): void {
  if (typed.length > 0 && typed.length <= LONGEST_USER && !/[\s:/,;!\p{C}]/u.test(typed)) return;
  throw new Failure(
    'invalid_input',
    `user ${quote(typed)} must be one name such as ann@pve, of at most ${LONGEST_USER} characters, without spaces or any of : / , ; !`,
  );
}

/** `token` may be a name, a whole id, or a plain yes or no. */
function tokenName(user: string, inUser: string | undefined, given = ''): string | undefined {
  const own = given.toLowerCase().startsWith(`${user.toLowerCase()}!`) ? given.slice(user.length + 1) : given;
  const name = /^(true|yes)$/i.test(own) ? (inUser ?? DEFAULT_TOKEN) : /^(false|no|)$/i.test(own) ? inUser : own;
  if (inUser !== undefined && name !== inUser)
    throw new Failure(
      'invalid_input',
      `user and token name two tokens, ${quote(inUser)} and ${quote(name)}. Give one.`,
    );
  if (name === undefined || /^[a-z][\w.-]{1,63}$/i.test(name)) return name;
  throw new Failure(
    'invalid_input',
    `a token cannot be named ${quote(name)}. Give 2 to 64 letters, digits, dots, hyphens or underscores, with a letter first.`,
  );
}

/** Finds the user, group or token that a caller typed. With `realms`, it may be one that is still to be made. */
export function findHolder(config: AccessConfig, input: { user: string; token?: string }, realms?: string[]): Holder {
  const text = plainText(input.user).normalize();
  const typed = ownerOf(text);
  const groupName = /^(?:@|group[: ] ?)(.+)$/i.exec(typed)?.[1];
  if (!groupName) checkUserName(typed);
  const known = groupName ? respell('group', groupName, config.groups) : findAccount(config, typed);
  if (groupName && !known) throw new Failure('not_found', noSuch('group', groupName, [...config.groups]));
  const account = known ?? (realms && nameNewUser(config, realms, typed));
  if (!account) throw noSuchUser(config, typed);
  const name = tokenName(account, text === typed ? undefined : text.slice(typed.length + 1), input.token);
  const isGroup = config.groups.has(account);
  if (name === undefined) return { type: isGroup ? 'group' : 'user', id: account, account };
  if (isGroup)
    throw new Failure('invalid_input', `${account} is a group, and only a user can have a token. Name a user.`);
  const typedId = `${account}!${name}`;
  const own = [...config.tokens.values()].flatMap(({ id, user }) => (user === account ? id : []));
  const id = respell('token', typedId, own) ?? (realms && typedId);
  if (id) return { type: 'token', id, account };
  throw new Failure('not_found', `there is no token ${typedId}. That user has ${joinFirst(own) || 'none'}.`);
}
