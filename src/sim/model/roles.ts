export type Version = 8 | 9;

/** Privileges by family, and by the least role that has them. */
function families(version: Version): Record<string, { audit?: string; user?: string; admin?: string; root?: string }> {
  const agent =
    version === 9
      ? {
          audit: 'GuestAgent.Audit',
          user: 'GuestAgent.FileRead GuestAgent.FileWrite GuestAgent.FileSystemMgmt',
          admin: 'GuestAgent.Unrestricted Replicate',
        }
      : { audit: '', user: '', admin: 'Monitor' };
  return {
    VM: {
      audit: `Audit ${agent.audit}`,
      user: `Backup Config.CDROM Config.Cloudinit Console PowerMgmt ${agent.user}`,
      admin:
        'Allocate Clone Config.CPU Config.Disk Config.HWType Config.Memory Config.Network Config.Options ' +
        `Migrate Snapshot Snapshot.Rollback ${agent.admin}`,
    },
    Sys: { audit: 'Audit', admin: 'Console Syslog', root: 'AccessNetwork Incoming Modify PowerMgmt' },
    Datastore: { audit: 'Audit', user: 'AllocateSpace', admin: 'Allocate AllocateTemplate' },
    SDN: { audit: 'Audit', user: 'Use', admin: 'Allocate' },
    Pool: { audit: 'Audit', admin: 'Allocate' },
    Mapping: { audit: 'Audit', user: 'Use', admin: 'Modify' },
    User: { admin: 'Modify' },
    Group: { admin: 'Allocate' },
    Realm: { admin: 'AllocateUser', root: 'Allocate' },
    Permissions: { root: 'Modify' },
  };
}

/** The built-in roles. Each privilege is also a role of its own, which spares tests from defining custom ones. */
export function rolesOf(version: Version): Map<string, string[]> {
  const table = families(version);
  const select = (names: string[], levels: ('audit' | 'user' | 'admin' | 'root')[]) =>
    names.flatMap((family) =>
      levels
        .flatMap((level) => table[family]?.[level]?.split(' ') ?? [])
        .filter(Boolean)
        .map((name) => `${family}.${name}`),
    );
  const all = Object.keys(table);
  const everything = select(all, ['audit', 'user', 'admin', 'root']);
  const roles = new Map<string, string[]>([
    ['Administrator', everything],
    ['NoAccess', []],
    ['PVEAdmin', select(all, ['audit', 'user', 'admin']).filter((name) => name !== 'Mapping.Modify')],
    ['PVEAuditor', select(all, ['audit'])],
    ['PVESysAdmin', select(['Sys'], ['audit', 'admin'])],
    ['PVETemplateUser', ['VM.Audit', 'VM.Clone']],
    ['PVEUserAdmin', select(['User', 'Group', 'Realm'], ['admin'])],
  ]);
  for (const family of ['VM', 'Datastore', 'SDN', 'Pool', 'Mapping']) {
    roles.set(`PVE${family}User`, select([family], ['audit', 'user']));
    roles.set(`PVE${family}Admin`, select([family], ['audit', 'user', 'admin']));
  }
  for (const privilege of everything) roles.set(privilege, [privilege]);
  return roles;
}
