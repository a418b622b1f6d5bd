import { attempt, Failure } from '../core/errors.ts';
import { getNextId } from '../pve/api/cluster.ts';
import { type Granted, getAcl, getPermissions } from '../pve/api/permissions.ts';
import type { Reader } from '../pve/api/reader.ts';
import { AUDIT } from '../pve/privileges.ts';

/** Returns the pools that the login may not audit. Proxmox hides such a pool, and which guests are in it. */
export async function hiddenPools(reader: Reader, pools: readonly string[]): Promise<string[]> {
  const hidden: string[] = [];
  for (const pool of pools) {
    const path = `/pool/${pool}`;
    // The privilege must propagate, since nested pools match too.
    if (!Number((await getPermissions(reader, { path }))[path]?.[AUDIT.pool])) hidden.push(pool);
  }
  return hidden;
}

/** Whether the login may audit every guest, given its permissions on all paths. */
export function auditsAllGuests(granted: Granted): boolean {
  const propagates = Number((granted['/vms'] ?? granted['/'])?.[AUDIT.guest]) === 1;
  return propagates && !Object.entries(granted).some(([at, held]) => at.startsWith('/vms/') && !(AUDIT.guest in held));
}

/**
 * The guests and pools that NoAccess hides from the login, as ACL paths. Its permissions leave such a path out, so only
 * the ACL shows it, and that only with Sys.Audit on /access.
 */
export async function readBarredPaths(reader: Reader): Promise<string[]> {
  const acl = await getAcl(reader);
  const paths = acl.flatMap(({ path, roleid }) =>
    roleid === 'NoAccess' && /^\/(vms\/|pool(\/|$))/.test(path) ? path : [],
  );
  const granted = paths.length > 0 ? await getPermissions(reader) : {};
  const barred: string[] = [];
  for (const path of new Set(paths.filter((each) => !(each in granted)))) {
    const vmid = /^\/vms\/(\d+)$/.exec(path)?.[1];
    // An ACL entry can name an id that no guest has.
    if (!vmid || (await attempt(getNextId(reader, { vmid }))) instanceof Failure) barred.push(path);
  }
  return barred;
}

export async function seesAllGuests(reader: Reader): Promise<boolean> {
  return auditsAllGuests(await getPermissions(reader)) && (await readBarredPaths(reader)).length === 0;
}
