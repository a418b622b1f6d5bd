export const LEVELS = ['read', 'operate', 'provision', 'admin'] as const;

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
  admin: 'also update and reboot nodes, and manage HA, backup jobs, the firewall, pools, users and permissions',
};

export const ADMIN_CAUTION =
  'A token of the level admin can power nodes off, change their network and firewall, delete any volume or storage, give anyone any right, and widen its own role. Guard it like the root password.';

export const NO_ADMIN_FOR_POOL =
  'the level admin acts on nodes and on the whole cluster, so it cannot be limited to a pool. Leave out --pool, or choose --level provision';

/** Each level has the privileges of those before it. */
export function includesLevel(level: Level, other: Level): boolean {
  return LEVELS.indexOf(level) >= LEVELS.indexOf(other);
}

/** Each purpose has its own user, so that setting up one token never adds rights to another. */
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

export const SURROUNDINGS_ROLE = 'McpSurroundings';

export function roleOf(level: Level): string {
  return `Mcp${level.charAt(0).toUpperCase()}${level.slice(1)}`;
}

/**
 * `templates` are those outside the pool. Each gets its own grant, since VM.Clone on all guests could copy any disk.
 */
export function grantsFor({ level, pool }: Purpose, templates: readonly number[] = []): Grant[] {
  const role = roleOf(level);
  if (!pool) return [{ path: '/', role }];
  const grants = [
    { path: '/', role: SURROUNDINGS_ROLE },
    { path: `/pool/${pool}`, role },
  ];
  if (level !== 'read') grants.push({ path: '/storage', role: 'PVEDatastoreUser' });
  if (level === 'provision') {
    grants.push({ path: '/sdn/zones', role: 'PVESDNUser' });
    grants.push(...templates.map((vmid) => ({ path: `/vms/${vmid}`, role: 'PVETemplateUser' })));
  }
  return grants;
}
