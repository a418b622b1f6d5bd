import { type GuestSummary, label, summaryOf } from '../../../cluster/guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';
import { awaitArrival, awaitHaManager } from './arrival.ts';

const SETTLES_MS = 60_000;

/** Waits for the guests that HA takes along, and gives those that arrived. `request` is the task that asked HA. */
export async function awaitCompanions(
  job: Job,
  companions: readonly GuestSummary[],
  target: string,
  request: string | undefined,
): Promise<GuestSummary[]> {
  const follow = async (guest: GuestSummary): Promise<GuestSummary> => {
    await awaitHaManager(job, guest, target, request);
    const { now, arrived } = await awaitArrival(job, guest, target, SETTLES_MS);
    if (now && arrived) return summaryOf(now);
    throw new Failure('failed', now ? `it is on ${now.node}, ${now.state}.` : 'it cannot be found.');
  };
  const arrivals = companions.map(async (guest) => {
    const now = await attempt(follow(guest));
    for (const node of [guest.node, target]) job.recent.mark({ ...guest, node });
    if (!(now instanceof Failure)) return [now];
    job.warn(`HA was to take ${label(guest)} along to ${target}, and may move the others back to it: ${now.message}`);
    return [];
  });
  return (await Promise.all(arrivals)).flat();
}
