export const LEVELS = ['read', 'operate', 'provision'] as const;

export type Level = (typeof LEVELS)[number];

/** What a token is for. */
export interface Purpose {
  level: Level;
  pool?: string;
}

export const LEVEL_SUMMARIES: Record<Level, string> = {
  read: 'look at guests, nodes, storage and logs; change nothing',
  operate: 'also start, stop, snapshot, back up, migrate, and run commands in guests',
  provision: 'also create, clone, configure, restore and delete guests',
};

/** Shows nodes, storage and networks, and no guest. */
const SURROUNDINGS = ['Sys.Audit', 'Datastore.Audit', 'SDN.Audit', 'Mapping.Audit'];

const CONFIG = ['CPU', 'Memory', 'Disk', 'CDROM', 'Network', 'HWType', 'Options', 'Cloudinit'];

/** What a level adds to the one before. On 8, the one privilege for the guest agent also runs commands. */
export function addedBy(level: Level, major: number): string[] {
  return {
    read: [...SURROUNDINGS, 'Sys.Syslog', 'Pool.Audit', 'VM.Audit', ...(major > 8 ? ['VM.GuestAgent.Audit'] : [])],
    operate: [
      ...['PowerMgmt', 'Snapshot', 'Backup', 'Migrate', 'Console'].map((name) => `VM.${name}`),
      'Datastore.AllocateSpace',
      major > 8 ? 'VM.GuestAgent.Unrestricted' : 'VM.Monitor',
    ],
    provision: [
      'VM.Allocate',
      'VM.Clone',
      ...CONFIG.map((name) => `VM.Config.${name}`),
      'SDN.Use',
      'Datastore.AllocateTemplate',
      'Sys.AccessNetwork',
    ],
  }[level];
}

function privilegesOf(level: Level, major: number): string[] {
  return LEVELS.slice(0, LEVELS.indexOf(level) + 1).flatMap((included) => addedBy(included, major));
}

/** Each purpose has a user of its own, so that setting up one never widens a token made for another. */
export function userFor({ level, pool }: Purpose): string {
  return `mcp-${level}${pool ? `-${pool.replaceAll('/', '+')}` : ''}@pve`;
}

/** What setup made this token for, if it did. */
export function purposeOf(tokenId: string): Purpose | undefined {
  const [, name, pool] = /^mcp-([a-z]+)(?:-(.+))?@pve!/.exec(tokenId) ?? [];
  const level = LEVELS.find((candidate) => candidate === name);
  return level && { level, pool: pool?.replaceAll('+', '/') };
}

export interface Grant {
  path: string;
  role: string;
}

function roleOf(level: Level): string {
  return `Mcp${level.charAt(0).toUpperCase()}${level.slice(1)}`;
}

/** `templates` are those outside the pool. They are named one by one: VM.Clone on all guests would copy any disk. */
export function grantsFor({ level, pool }: Purpose, templates: readonly number[] = []): Grant[] {
  const role = roleOf(level);
  if (!pool) return [{ path: '/', role }];
  const grants = [
    { path: '/', role: 'McpSurroundings' },
    { path: `/pool/${pool}`, role },
  ];
  if (level !== 'read') grants.push({ path: '/storage', role: 'PVEDatastoreUser' });
  if (level === 'provision') {
    grants.push({ path: '/sdn/zones', role: 'PVESDNUser' });
    grants.push(...templates.map((vmid) => ({ path: `/vms/${vmid}`, role: 'PVETemplateUser' })));
  }
  return grants;
}

/** The privileges of each role in those grants that is not built in. */
export function rolesFor({ level, pool }: Purpose, major: number): Record<string, string[]> {
  return { [roleOf(level)]: privilegesOf(level, major), ...(pool && { McpSurroundings: SURROUNDINGS }) };
}
