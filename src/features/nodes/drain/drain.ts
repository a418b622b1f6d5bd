import * as z from 'zod';
import { type GuestSummary, guestSummary, label, summaryOf } from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { warnOfNeighbours } from '../../../cluster/placement/apart.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { summarise } from '../../../jobs/fan-out.ts';
import {
  DEFAULT_PARALLEL,
  fanOutGuests,
  GUESTS,
  type GuestResult,
  guestResult,
  manyResult,
} from '../../../jobs/guests/each-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { fileSlot, slot } from '../../../jobs/slot.ts';
import { applyMigration, isMoving, type MigrateFields } from '../../guests/migrate/index.ts';
import { awaitIncoming } from './incoming.ts';
import { planDrain } from './plan.ts';
import { rebootNode } from './reboot.ts';
import { type DrainInput, type DrainWork, drainWork } from './work.ts';

const AT_ITS_TURN = slot('before', guestSummary);

/** How long to wait for a migration that HA or someone else began. */
const OTHER_MIGRATION_MS = 60 * 60_000;
/** This is three rounds of the HA manager. */
const FAILBACK_MS = 30_000;

/** `empty` is absent where it cannot be known. */
export const drainFields = manyResult.extend({
  node: z.string(),
  empty: z.boolean().optional(),
  rebooted: z.boolean().optional(),
});

type Item = DrainWork['items'][number];

/** Reads the guest again, and waits for any other migration of it, since the plan may be old by now. */
async function whenSettled(job: Job, guest: GuestSummary): Promise<GuestSummary> {
  const look = async (): Promise<GuestSummary | undefined> => {
    const now = await follow(job, guest);
    if (!isMoving(now)) return summaryOf(now);
    job.progress(`${label(guest)} is migrating already`);
    return undefined;
  };
  const now = await until(job, look, { forMs: OTHER_MIGRATION_MS });
  if (now) return now;
  throw new Failure('conflict', `${label(guest)} is held by a migration that this call did not start. See its tasks.`);
}

async function moveOne({ guest, move, follows }: Item, job: Job): Promise<MigrateFields> {
  if ('code' in move) throw new Failure(move.code, move.message);
  const now = await once(job, AT_ITS_TURN, () => whenSettled(job, guest));
  const tookAlong = follows !== undefined && now.node === move.target;
  if (now.node !== guest.node && !tookAlong) return { ...now, already: true };
  if (now.state !== guest.state) {
    throw new Failure(
      'conflict',
      `${label(guest)} was ${guest.state} when this was planned, and is now ${now.state} on ${now.node}. Look at it, then repeat the call.`,
    );
  }
  // It needs no undo of its own: HA takes it along on the way back too.
  return tookAlong ? { ...now, from: guest.node, mode: move.mode } : applyMigration(job, guest, move);
}

function moveAll(job: Job, items: Item[]): Promise<GuestResult[]> {
  const underWay = new Map<number | undefined, Promise<unknown>>();
  return fanOutGuests(job, items, { parallel: DEFAULT_PARALLEL }, (item, part) => {
    const moved = Promise.allSettled([underWay.get(item.follows)]).then(() => moveOne(item, part));
    underWay.set(item.guest.vmid, moved);
    return moved;
  });
}

const placement = z.object({ results: z.array(guestResult), empty: z.boolean().optional() });
const PLACEMENT = fileSlot('census', placement);

/** Where every guest is in the end. Some may have come back, and others may have arrived. */
async function readPlacement(job: Job, work: DrainWork, moved: GuestResult[]): Promise<z.infer<typeof placement>> {
  const { node } = work;
  if (work.failback) {
    job.progress('waiting to see whether HA moves guests back');
    await job.clock.sleep(FAILBACK_MS, job.signal);
  }
  const { sent, possible } = await awaitIncoming(job, node);
  if (sent.length > 0)
    job.warn(`${joinFirst(sent)} was sent to ${node} before this drain began, and may still arrive.`);
  if (possible.length > 0)
    job.warn(`someone else is migrating ${joinFirst(possible)}, and Proxmox does not say where to.`);
  const { guests } = await until(job, () => readInventory(job));
  warnOfNeighbours(
    job,
    work.apart,
    guests.filter((guest) => guest.node !== node),
  );
  const byId = new Map(guests.map((guest) => [guest.vmid, guest]));
  const results = moved.map((result): GuestResult => {
    const now = byId.get(result.vmid);
    if (!now) return result;
    if (result.status !== 'done') return { ...result, node: now.node };
    if (now.node !== node && !(work.failback && isMoving(now))) return { ...result, node: now.node };
    const where = now.node === node ? `is back on ${node}` : `is migrating again, and may be failing back`;
    return { ...summaryOf(now), status: 'failed', error: `conflict: it was moved to ${result.node}, but ${where}.` };
  });
  const here = guests.filter((guest) => guest.node === node);
  const newcomers = here
    .filter(({ vmid }) => !moved.some((result) => result.vmid === vmid))
    .map(
      (guest): GuestResult => ({
        ...summaryOf(guest),
        status: 'skipped',
        error: 'it arrived after the plan was made. Repeat the call to move it.',
      }),
    );
  const empty = here.length > 0 ? false : sent.length > 0 || (await whyGuestsMayBeHidden(job)) ? undefined : true;
  return { results: [...results, ...newcomers], empty };
}

type Drained = z.infer<typeof drainFields> & { status: 'done' | 'partial' };

async function applyDrain(work: DrainWork, job: Job): Promise<Drained> {
  const { node } = work;
  const moved = await moveAll(job, work.items);
  // Once the reboot may have been sent, a replay must not depend on a cluster that cannot answer.
  const { results, empty } = job.load(PLACEMENT) ?? (await readPlacement(job, work, moved));
  const summary = summarise(GUESTS, results);
  const drained = empty === true && summary.status === 'done';
  const fields = { ...summary, node, empty, status: drained ? 'done' : 'partial' } as const;
  if (!work.reboot) return fields;

  if (drained) job.save(PLACEMENT, { results, empty });
  const refusal = drained ? await rebootNode(job, node) : new Failure('conflict', 'it was not drained in full.');
  if (!refusal) return { ...fields, rebooted: true };
  const why = `${node} was not rebooted: ${refusal.message}`;
  if (results.length === 0) throw new Failure(refusal.code, why);
  job.warn(why);
  const last = drained ? await readPlacement(job, { ...work, failback: false }, moved) : { results, empty };
  return { ...summarise(GUESTS, last.results), node, empty: last.empty, status: 'partial', rebooted: false };
}

export const drain: Operation<DrainInput, DrainWork, Drained> = {
  work: drainWork,
  plan: (input, context) => context.api.drains.planning(input.node, () => planDrain(input, context)),
  apply: (work, job) => job.api.drains.during(work.node, job.id, () => applyDrain(work, job)),
};
