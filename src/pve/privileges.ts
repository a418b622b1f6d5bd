import { shellWord } from '../core/text.ts';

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

/** The tokens that setup makes have their user's rights, so a grant to one of them would do nothing. */
function holderOf(login: string): string {
  return /^mcp-(read|operate|provision)(-.+)?@pve(?=!)/.exec(login)?.[0] ?? login;
}

/** The command that gives `login` a privilege on an ACL path. */
export function grantLine(login: string, aclPath: string, privilege: string): string {
  const builtIn = ROLES.find(([privileges]) => privileges.test(privilege))?.[1];
  const role = builtIn ?? `Only${privilege.replace(/\W/g, '')}`;
  const holder = holderOf(login);
  const who = `${holder.includes('!') ? '--tokens' : '--users'} ${shellWord(holder)}`;
  const grant = `pveum acl modify ${shellWord(aclPath)} ${who} --roles ${role}`;
  return builtIn ? grant : `pveum role add ${role} --privs ${shellWord(privilege)}; ${grant}`;
}

/** `privileges` are alternatives, as in Proxmox's own refusals. */
export function lacksPrivilege(login: string, aclPath: string, privileges: readonly string[]): string {
  const owner = holderOf(login).includes('!') ? " (the token's user needs it too)" : '';
  return `${login} lacks ${privileges.join(' or ')} on ${aclPath}${owner}. To grant it: ${grantLine(login, aclPath, privileges[0] ?? '')}`;
}
