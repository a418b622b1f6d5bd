import type { Cluster } from './cluster.ts';
import type { SimNode } from './node.ts';

/** Flags show as a health check, so tests set and read them there. */
export function flagsOf({ cephChecks }: Cluster): string[] {
  return cephChecks.OSDMAP_FLAGS?.message.split(' ')[0]?.split(',') ?? [];
}

export function setFlag(cluster: Cluster, name: string, value: boolean): void {
  const flags = [...flagsOf(cluster).filter((other) => other !== name), ...(value ? [name] : [])];
  if (flags.length === 0) delete cluster.cephChecks.OSDMAP_FLAGS;
  else cluster.cephChecks.OSDMAP_FLAGS = { severity: 'HEALTH_WARN', message: `${flags.join()} flag(s) set` };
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
