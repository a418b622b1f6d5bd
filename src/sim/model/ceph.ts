import type { Cluster } from './cluster.ts';
import type { SimNode } from './node.ts';

/** A flag shows as a health check, so tests set and read it there. */
export function hasNoout({ cephChecks }: Cluster): boolean {
  return cephChecks.OSDMAP_FLAGS?.message.includes('noout') ?? false;
}

export function setNoout({ cephChecks }: Cluster, value: boolean): void {
  if (value) cephChecks.OSDMAP_FLAGS = { severity: 'HEALTH_WARN', message: 'noout flag(s) set' };
  else delete cephChecks.OSDMAP_FLAGS;
}

/** Ceph misses a node's OSDs while it reboots. Gives what to call once it has booted. */
export function stopOsds(cluster: Cluster, { hasCeph, cephOsds }: SimNode): () => Promise<void> {
  const { cephChecks, timings } = cluster;
  if (!hasCeph || cephOsds.length === 0) return async () => {};
  cephChecks.OSD_DOWN = { severity: 'HEALTH_WARN', message: `${cephOsds.length} osds down` };
  return async () => {
    delete cephChecks.OSD_DOWN;
    if (timings.cephRecovery === 0) return;
    cephChecks.PG_DEGRADED = { severity: 'HEALTH_WARN', message: 'Degraded data redundancy: 12 pgs degraded' };
    await cluster.sleep(timings.cephRecovery);
    delete cephChecks.PG_DEGRADED;
  };
}
