import { shellWord } from '../core/text.ts';
import { grantsFor, type Purpose, purposeOf, userFor } from './levels.ts';

/** The smallest built-in role that holds a privilege. */
const ROLES: [RegExp, string][] = [
  [/^(VM|Sys|Datastore|Pool|SDN|Mapping|VM\.GuestAgent)\.Audit$/, 'PVEAuditor'],
  [/^VM\.Clone$/, 'PVETemplateUser'],
  [/^VM\.(PowerMgmt|Console|Backup)$/, 'PVEVMUser'],
  [/^VM\./, 'PVEVMAdmin'],
  [/^Datastore\.AllocateSpace$/, 'PVEDatastoreUser'],
  [/^Datastore\./, 'PVEDatastoreAdmin'],
  [/^SDN\.Use$/, 'PVESDNUser'],
  [/^Mapping\.Use$/, 'PVEMappingUser'],
  [/^Pool\.Allocate$/, 'PVEPoolAdmin'],
  [/^Sys\.(Console|Syslog)$/, 'PVESysAdmin'],
];

/** A grant replaces what is inherited on its path, so one that is to add must repeat that. */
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
  const roles = [...new Set([...(purpose ? inheritedRoles(purpose, aclPath) : []), role])].join(',');
  const grant = `pveum acl modify ${shellWord(aclPath)} ${who} --roles ${shellWord(roles)}`;
  return builtIn ? grant : `pveum role add ${role} --privs ${shellWord(privilege)}; ${grant}`;
}

/** `privileges` are alternatives, as in Proxmox's own refusals. */
export function lacksPrivilege(login: string, aclPath: string, privileges: readonly string[]): string {
  const isOurs = purposeOf(login) !== undefined;
  const owner = !isOurs && login.includes('!') ? " (the token's user needs it too)" : '';
  const caution = isOurs || aclPath === '/' ? '' : ' (add to --roles any that it inherits there, or it loses them)';
  return `${login} lacks ${privileges.join(' or ')} on ${aclPath}${owner}. To grant it${caution}: ${grantLine(login, aclPath, privileges[0] ?? '')}`;
}
