import { shellWord } from '../core/text.ts';
import { grantsFor, type Purpose, purposeOf, userFor } from './levels.ts';

/** The privileges that the tools use, in the order in which setup's roles list them. */
export const PRIVILEGE_NAMES = [
  'Sys.Audit',
  'Datastore.Audit',
  'SDN.Audit',
  'Mapping.Audit',
  'Sys.Syslog',
  'Pool.Audit',
  'VM.Audit',
  'VM.GuestAgent.Audit',
  'VM.PowerMgmt',
  'VM.Snapshot',
  'VM.Backup',
  'VM.Migrate',
  'VM.Console',
  'Datastore.AllocateSpace',
  'VM.GuestAgent.Unrestricted',
  'VM.Monitor',
  'VM.Allocate',
  'VM.Clone',
  'VM.Config.CPU',
  'VM.Config.Memory',
  'VM.Config.Disk',
  'VM.Config.CDROM',
  'VM.Config.Network',
  'VM.Config.HWType',
  'VM.Config.Options',
  'VM.Config.Cloudinit',
  'SDN.Use',
  'Mapping.Use',
  'Datastore.AllocateTemplate',
  'Sys.AccessNetwork',
  'VM.Snapshot.Rollback',
  'VM.GuestAgent.FileRead',
  'Datastore.Allocate',
  'Pool.Allocate',
  'Sys.Console',
  'Sys.Modify',
  'Sys.PowerMgmt',
  'Permissions.Modify',
  'User.Modify',
  'Realm.AllocateUser',
] as const;

export type Privilege = (typeof PRIVILEGE_NAMES)[number];

/**
 * The privilege needed to see each kind of object. A node's also shows others' tasks, and the cluster's shows HA and
 * backup jobs.
 */
export const AUDIT = {
  guest: 'VM.Audit',
  node: 'Sys.Audit',
  cluster: 'Sys.Audit',
  storage: 'Datastore.Audit',
  pool: 'Pool.Audit',
  bridge: 'SDN.Audit',
  mapping: 'Mapping.Audit',
} as const satisfies Record<string, Privilege>;

/** The privilege needed to give a guest a storage, a bridge or a mapping. It also makes that object visible. */
export const USE = {
  storage: 'Datastore.AllocateSpace',
  bridge: 'SDN.Use',
  mapping: 'Mapping.Use',
} as const satisfies Record<string, Privilege>;

/** The privileges needed to see a guest's volumes in a storage's content. */
export const TO_LIST = {
  backups: { onStorage: USE.storage, onGuest: 'VM.Backup' },
  disks: { onStorage: AUDIT.storage, onGuest: 'VM.Config.Disk' },
} as const satisfies Record<string, Record<string, Privilege>>;

/** Whether a storage lists a guest's volumes, given what is held on it and whether `onGuest` is held on the guest. */
export function listsVolumes(held: ReadonlySet<string> | undefined, onStorage: Privilege, onGuest: boolean): boolean {
  return !!held && (held.has('Datastore.Allocate') || (held.has(onStorage) && onGuest));
}

export const AGENT = {
  audit: 'VM.GuestAgent.Audit',
  readFile: 'VM.GuestAgent.FileRead',
  run: 'VM.GuestAgent.Unrestricted',
} as const satisfies Record<string, Privilege>;

/** Proxmox VE 8 has one privilege for all that the guest agent does. */
export function nameOn(major: number, privilege: Privilege): Privilege {
  return major < 9 && privilege.startsWith('VM.GuestAgent.') ? 'VM.Monitor' : privilege;
}

/** The smallest built-in role that holds a privilege. For any other, the remedy is a role with only that privilege. */
const ROLES: [RegExp, string][] = [
  [/^(VM|Sys|Datastore|Pool|SDN|Mapping|VM\.GuestAgent)\.Audit$/, 'PVEAuditor'],
  [/^VM\.Clone$/, 'PVETemplateUser'],
  [/^VM\.(PowerMgmt|Console)$/, 'PVEVMUser'],
  [/^Datastore\.AllocateSpace$/, 'PVEDatastoreUser'],
  [/^SDN\.Use$/, 'PVESDNUser'],
  [/^Mapping\.Use$/, 'PVEMappingUser'],
  [/^Pool\.Allocate$/, 'PVEPoolAdmin'],
];

/** A grant replaces the roles inherited on its path, so it must repeat them in order to keep them. */
function inheritedRoles(purpose: Purpose, aclPath: string): string[] {
  const above = grantsFor(purpose).filter(({ path }) => path === '/' || `${aclPath}/`.startsWith(`${path}/`));
  const [nearest] = above.sort((a, b) => b.path.length - a.path.length);
  return nearest && nearest.path !== aclPath ? [nearest.role] : [];
}

/** The command that gives `login` a privilege on an ACL path. */
export function grantLine(login: string, aclPath: string, privilege: string): string {
  const builtIn = ROLES.find(([privileges]) => privileges.test(privilege))?.[1];
  const role = builtIn ?? `Only${privilege.replace(/\W/g, '')}`;
  const purpose = purposeOf(login);
  // The tokens that setup makes have their user's rights, so a grant to one of them would do nothing.
  const holder = purpose ? userFor(purpose) : login;
  const who = `${holder.includes('!') ? '--tokens' : '--users'} ${shellWord(holder)}`;
  // What another login inherits is not known here, but it must not lose sight of the object.
  const toSee = !builtIn && /^(VM\.|Datastore\.|Sys\.(Syslog|Console))/.test(privilege) ? ['PVEAuditor'] : [];
  const roles = [...new Set([...(purpose ? inheritedRoles(purpose, aclPath) : toSee), role])].join(',');
  const grant = `pveum acl modify ${shellWord(aclPath)} ${who} --roles ${shellWord(roles)}`;
  return builtIn ? grant : `pveum role add ${role} --privs ${shellWord(privilege)}; ${grant}`;
}

/** `privileges` are alternatives, as in Proxmox's own refusals. */
export function lacksPrivilege(login: string, aclPath: string, privileges: readonly string[]): string {
  const isOurs = purposeOf(login) !== undefined;
  const owner = !isOurs && login.includes('!') ? " (the token's user needs it too)" : '';
  const caution =
    isOurs || aclPath === '/'
      ? ''
      : ' (this replaces the roles that it inherits on that path, so add those to --roles)';
  return `${login} lacks ${privileges.join(' or ')} on ${aclPath}${owner}. To grant it${caution}: ${grantLine(login, aclPath, privileges[0] ?? '')}`;
}
