import { fail } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import type { GuestConfig, SimGuest } from './guest.ts';
import type { Disk } from './volumes.ts';

function jobsOf(cluster: Cluster, { node, vmid }: SimGuest): GuestConfig[] {
  return cluster.node(node).replication.filter(({ guest }) => guest === vmid);
}

function jobTo(cluster: Cluster, guest: SimGuest, node: string): GuestConfig | undefined {
  return jobsOf(cluster, guest).find(({ target }) => target === node);
}

export function isReplicated(cluster: Cluster, guest: SimGuest, { storage, options }: Disk, node: string): boolean {
  const isEligible = storage !== undefined && cluster.storage(storage).type === 'zfspool' && options.replicate !== '0';
  return isEligible && jobTo(cluster, guest, node) !== undefined;
}

/** A disabled job counts too. */
export function checkLiveTarget(cluster: Cluster, guest: SimGuest, node: string): void {
  if (jobsOf(cluster, guest).length > 0 && !jobTo(cluster, guest, node))
    fail(`Cannot live-migrate replicated VM to node '${node}' - not a replication target. Use 'force' to override.`);
}

export function checkJobStays(cluster: Cluster, guest: SimGuest, node: string): void {
  if (guest.kind === 'qemu' && jobTo(cluster, guest, node)?.remove_job)
    fail('refusing to migrate replicated VM whose replication job is marked for removal');
}

/** The jobs follow the guest, and the one that led to its new node now leads back. */
export function moveJobs(cluster: Cluster, guest: SimGuest, node: string): void {
  const [source, jobs] = [cluster.node(guest.node), jobsOf(cluster, guest)];
  source.replication = source.replication.filter((job) => !jobs.includes(job));
  cluster
    .node(node)
    .replication.push(...jobs.map((job) => (job.target === node ? { ...job, target: guest.node } : job)));
}
