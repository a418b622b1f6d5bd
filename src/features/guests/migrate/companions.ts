import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, type LiveGuest, label, readGuest, summaryOf } from '../../../cluster/guest.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import { readMigrationFacts } from '../../../cluster/placement/migration-facts.ts';
import type { Targets } from '../../../cluster/placement/targets.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';
import { awaitArrival, awaitHaManager } from './arrival.ts';

const SETTLES_MS = 60_000;

/** Says for each node why a guest that HA would take along cannot go there. One that cannot be read is left to HA. */
export async function objectionsOfCompanions(
  context: Context,
  guest: LiveGuest,
  target: string | undefined,
  targets: Targets,
): Promise<(node: string) => string[]> {
  const { guests, nodes } = targets.inventory;
  const vmids = await targets.companionsOf(guest);
  const wanted = target ? [target] : nodes.map(({ node }) => node);
  const judge = async (listed: ListedGuest): Promise<Map<string, string[]>> => {
    const facts = await readMigrationFacts(
      context,
      await readGuest(context, listed),
      await targets.storagesOn(listed.node),
    );
    return targets.obstaclesOf(facts, wanted);
  };
  const moving = guests.filter(({ vmid, node }) => vmids.includes(vmid) && node !== target);
  const verdicts = await mapLimited(moving, 4, async (other) => ({ other, found: await attempt(judge(other)) }));
  return (node) =>
    verdicts.flatMap(({ other, found }) => {
      const obstacles = found instanceof Failure ? [] : (found.get(node) ?? []);
      return obstacles.map((obstacle) => `HA would take ${label(other)} along, but ${obstacle}`);
    });
}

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
