import { type GuestSummary, guestSummary, label, summaryOf } from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import { DEFAULT_PARALLEL, fanOutGuests, type GuestResult } from '../../../jobs/guests/each-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import { slot } from '../../../jobs/slot.ts';
import { applyMigration, isMoving, type MigrateFields } from '../../guests/migrate/index.ts';
import type { DrainWork } from './work.ts';

const AT_ITS_TURN = slot('before', guestSummary);

/** How long to wait for a migration that HA or someone else began. */
const OTHER_MIGRATION_MS = 60 * 60_000;
/** This is three rounds of the HA manager. */
const FAILBACK_MS = 30_000;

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

/** Moves the guests a few at a time. One that HA takes along waits for the guest that it follows. */
export function moveAll(job: Job, items: Item[], { stopOnFailure = false } = {}): Promise<GuestResult[]> {
  const underWay = new Map<number | undefined, Promise<unknown>>();
  return fanOutGuests(job, items, { parallel: DEFAULT_PARALLEL, stopOnFailure }, (item, part) => {
    const moved = Promise.allSettled([underWay.get(item.follows)]).then(() => moveOne(item, part));
    underWay.set(item.guest.vmid, moved);
    return moved;
  });
}

export async function awaitFailback(job: Job): Promise<void> {
  job.progress('waiting to see whether HA moves guests back');
  await job.clock.sleep(FAILBACK_MS, job.signal);
}
