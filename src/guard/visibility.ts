import * as z from 'zod';
import type { Reader } from './reader.ts';

/** A privilege's value says whether it propagates. */
const permissions = z.record(z.string(), z.record(z.string(), z.unknown()));

/** Those of the pools that may exist, or hold guests, unseen. Proxmox hides both unless the login may audit the pool. */
export async function hiddenPools(reader: Reader, pools: readonly string[]): Promise<string[]> {
  const hidden: string[] = [];
  for (const pool of pools) {
    const path = `/pool/${pool}`;
    // It must reach nested pools, which match too.
    if (!Number((await reader.get('/access/permissions', permissions, { path }))[path]?.['Pool.Audit']))
      hidden.push(pool);
  }
  return hidden;
}

/** From the login's permissions on all paths. */
export function auditsAllGuests(granted: z.infer<typeof permissions>): boolean {
  const propagates = Number((granted['/vms'] ?? granted['/'])?.['VM.Audit']) === 1;
  return propagates && !Object.entries(granted).some(([at, held]) => at.startsWith('/vms/') && !('VM.Audit' in held));
}

export async function seesAllGuests(reader: Reader): Promise<boolean> {
  return auditsAllGuests(await reader.get('/access/permissions', permissions));
}
