import * as z from 'zod';
import { type GuestSummary, guestSummary, type LiveGuest, label, summaryOf } from '../../../cluster/guest.ts';
import type { Targets } from '../../../cluster/placement/targets.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';
import { isMoving, locate } from './arrival.ts';

/** How long a peer may be down while no migration explains it. */
const PEER_STARTS_MS = 30_000;
const PEER_MOVES_MS = 60 * 60_000;

/** A guest that another is kept apart from, as it was at the time of the plan. */
export const peer = guestSummary.extend({
  /** The set that both are in. */
  source: z.string(),
  /** Set if the two shared a node before, so that the way back may bring them together again. */
  beside: z.boolean().optional(),
});

export type Peer = z.infer<typeof peer>;

export async function peersOf(guest: LiveGuest, targets: Targets): Promise<Peer[]> {
  const { apart } = await targets.rulesFor([guest]);
  return apart
    .filter(({ vmids }) => vmids.includes(guest.vmid))
    .flatMap(({ source, vmids }) =>
      targets.inventory.guests
        .filter(({ vmid }) => vmid !== guest.vmid && vmids.includes(vmid))
        .map((other) => ({ ...summaryOf(other), source, beside: other.node === guest.node || undefined })),
    );
}

/** Finds the peer once no migration holds it. If it `mustRun`, it gets a moment to start. */
async function whenSettled(job: Job, other: Peer, mustRun: boolean): Promise<LiveGuest | undefined> {
  let now: LiveGuest | undefined;
  let lastBusy = job.clock.now();
  const look = async (): Promise<true | undefined> => {
    now = await locate(job, now ?? other);
    if (now && isMoving(now)) lastBusy = job.clock.now();
    else if (!mustRun || now?.state === 'running' || job.clock.now() - lastBusy >= PEER_STARTS_MS) return true;
    job.progress(`waiting for ${label(other)}`);
    return undefined;
  };
  await until(job, look, { forMs: PEER_MOVES_MS });
  return now;
}

/** Refuses a move that would now join a peer, or restart the guest while a peer is down. An earlier move may have failed. */
export async function checkPeers(
  job: Job,
  guest: GuestSummary,
  { target, mode, peers = [] }: { target: string; mode: string; peers?: Peer[] },
): Promise<true> {
  for (const other of peers) {
    const mustRun = mode === 'restart' && other.state === 'running';
    const now = await whenSettled(job, other, mustRun);
    const stays = `${label(guest)} stays on ${guest.node}, since ${other.source}`;
    if (now?.node === target && !other.beside)
      throw new Failure('conflict', `${stays} keeps it away from ${label(other)}, which is now on ${target}.`);
    if (mustRun && (now?.state !== 'running' || isMoving(now)))
      throw new Failure(
        'conflict',
        `${stays} forbids its restart while ${label(other)} ${now ? `is ${isMoving(now) ? 'migrating' : now.state}` : 'cannot be found'}. Repeat the call when that guest runs.`,
      );
  }
  return true;
}

/** One key for each pair, so that only guests of one set wait for each other. */
export function turnsWith({ vmid }: GuestSummary, peers: readonly Peer[] = []): string[] {
  return peers.map((other) => `apart ${Math.min(vmid, other.vmid)} ${Math.max(vmid, other.vmid)}`);
}
