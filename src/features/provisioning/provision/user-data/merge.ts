import { unescape as decode } from 'node:querystring';
import { Failure } from '../../../../core/errors.ts';
import { isRecord } from '../../../../core/json.ts';
import type { GuestConfig } from '../../../../pve/guest-config.ts';
import { isTrue } from '../../../../pve/values.ts';
import type { UserData } from './parse.ts';
import { checkPassword } from './password.ts';

type Values = Record<string, unknown>;

/** What the call and the template say about one VM. */
export interface Wishes {
  name: string;
  /** The VM's config. Proxmox hides the password in it. */
  config: GuestConfig;
  password?: string;
}

/** The image's default user has these, and they would win over an entry of the same name in `users`. */
const DEFAULT_USER_KEYS = ['shell', 'lock_passwd', 'gecos', 'sudo', 'doas', 'homedir'];

const nameOf = (user: unknown): unknown => (isRecord(user) ? user.name : user);

function usersOf({ users }: Values): unknown[] {
  if (typeof users === 'string') return users.split(',').map((name) => name.trim());
  return isRecord(users) ? Object.keys(users) : [users].flat(2);
}

export function publicKeysOf({ sshkeys = '' }: GuestConfig): string[] {
  return decode(String(sshkeys))
    .split('\n')
    .flatMap((line) => line.trim() || []);
}

function defaultUser(name: string, own: Values): Values {
  const entry = usersOf(own).find((user) => nameOf(user) === name);
  const kept = Object.entries(isRecord(entry) ? entry : {}).filter(([key]) => DEFAULT_USER_KEYS.includes(key));
  return { name, ...Object.fromEntries(kept) };
}

/** The keys of Proxmox's own user data that `own` does not set. */
export function settingsToAdd({ name, config, password }: Wishes, own: Values): Values {
  const user = config.ciuser?.toString();
  const [domain] = String(config.searchdomain ?? '').split(/\s+/);
  const keys = publicKeysOf(config);
  const namesItself = 'hostname' in own || 'fqdn' in own;
  const settings = {
    hostname: namesItself ? undefined : name.split('.')[0],
    fqdn: namesItself ? undefined : name.includes('.') || !domain ? name : `${name}.${domain}`,
    manage_etc_hosts: true,
    user: user && defaultUser(user, own),
    disable_root: user === 'root' ? false : undefined,
    password,
    chpasswd: password && { expire: false },
    ssh_authorized_keys: keys.length > 0 ? keys : undefined,
    package_upgrade: isTrue(config.ciupgrade ?? 1) || undefined,
  };
  return Object.fromEntries(Object.entries(settings).filter(([key, value]) => value !== undefined && !(key in own)));
}

/**
 * Refuses where user data would undo what the call gives, and returns a warning where it undoes the name or what the
 * template gives. `given` has the call's own keys.
 */
export function checkMerge(
  data: UserData,
  { name, config, password }: Wishes,
  given: string[],
  count: number,
): string[] {
  const own = data.config?.values ?? {};
  const warnings: string[] = [];
  if (password) checkPassword(password);
  const conflict = (key: string, parameter: string, why: string, remedy: string): void => {
    if (given.includes(key))
      throw new Failure('invalid_input', `${parameter} would have no effect, since ${why}. ${remedy}.`);
    if (key in config) warnings.push(`the template's ${key} will have no effect, since ${why}.`);
  };
  if ('user' in own && nameOf(own.user) !== config.ciuser)
    conflict('ciuser', 'user', 'user_data sets another user', 'Give only one of them, or list the other under users');
  if ('package_upgrade' in own && own.package_upgrade !== isTrue(config.ciupgrade ?? 1))
    conflict('ciupgrade', 'config.ciupgrade', 'user_data sets package_upgrade', 'Give only one of them');
  const { chpasswd, vendor_data: vendor } = own;
  if ('password' in own || (isRecord(chpasswd) && (chpasswd.users || chpasswd.list)))
    conflict('cipassword', 'config.cipassword', 'user_data sets passwords', 'Give them all in user_data');
  else if ('cipassword' in config && !password)
    warnings.push(
      "the template's cipassword will have no effect, since Proxmox does not reveal it. Give config.cipassword, or password in user_data.",
    );
  const hasDefaultUser =
    !('users' in own) || own.user || config.ciuser || usersOf(own).some((user) => nameOf(user) === 'default');
  if (!hasDefaultUser) {
    const why = 'users in user_data leaves out the default user';
    const remedy = 'Give user, or add "- default" to users';
    conflict('sshkeys', 'ssh_keys', why, remedy);
    if (password) conflict('cipassword', 'config.cipassword', why, remedy);
  }
  if ('ssh_authorized_keys' in own && own.allow_public_ssh_keys === false)
    conflict('sshkeys', 'ssh_keys', 'user_data turns allow_public_ssh_keys off', 'Put all keys in user_data');
  if (
    isRecord(vendor) &&
    (vendor.enabled !== true || vendor.disabled_handlers) &&
    Object.keys(vendor).join() !== 'prefix'
  )
    throw new Failure(
      'invalid_input',
      'user_data restricts vendor_data, by which the guest keeps its settings once the ISO is gone. Leave that key out.',
    );

  const ownName = own.hostname ?? own.fqdn;
  const hostOf = (text: unknown): string | undefined => String(text).toLowerCase().split('.')[0];
  if (ownName !== undefined && count > 1)
    throw new Failure(
      'invalid_input',
      'user_data would give every guest the same host name. Leave out hostname and fqdn.',
    );
  if (own.preserve_hostname === true || (ownName !== undefined && hostOf(ownName) !== hostOf(name)))
    warnings.push('the name will not become the host name inside the guest, since user_data decides that.');
  return warnings;
}
