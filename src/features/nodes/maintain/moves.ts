import { type GuestSummary, label, summaryOf } from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { type ListedGuest, readInventory } from '../../../cluster/inventory.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, ERROR_CODES, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { GuestResult } from '../../../jobs/guests/each-guest.ts';
import { type Job, partOf } from '../../../jobs/job.ts';
import { fileSlot } from '../../../jobs/slot.ts';
import { isMoving, type MigrationWork } from '../../guests/migrate/index.ts';
import { moveAll } from '../drain/index.ts';
import type { Progress } from './progress.ts';
import type { Move, RebootWork } from './work.ts';

const LOCK_MS = 60 * 60_000;

/** A reboot does nothing to a guest that does not run. */
export function isAtRest({ state }: { state: string }): boolean {
  return state === 'stopped' || state === 'hibernated';
}

export function modeOf({ state, type }: Pick<GuestSummary, 'state' | 'type'>): MigrationWork['mode'] {
  return state === 'stopped' ? 'offline' : type === 'vm' ? 'live' : 'restart';
}

/** The move that takes a guest home from where and how it is `now`. */
export function wayBack({ guest, move, follows }: Move, now: GuestSummary): Move {
  const along = move.along?.map((other) => ({ ...other, node: now.node }));
  return { guest: now, move: { ...move, target: guest.node, mode: modeOf(now), along }, follows };
}

/** A guest moves twice in one job, so each way has its own slots and result files. */
function wayOf(job: Job, way: 'out' | 'back'): Job {
  return {
    ...partOf(job, way),
    save: ({ file, schema }, value) => job.save(fileSlot(`${way}-${file}`, schema), value),
    load: ({ file, schema }) => job.load(fileSlot(`${way}-${file}`, schema)),
  };
}

function requireMoved(results: readonly GuestResult[], what: string): void {
  const failed = results.filter(({ status }) => status === 'failed');
  if (failed.length === 0) return;
  const code = ERROR_CODES.find((each) => failed[0]?.error?.startsWith(`${each}:`)) ?? 'failed';
  const reasons = failed.slice(0, 10).map((result) => `\n${label(result)}: ${result.error}`);
  throw new Failure(code, `${joinFirst(failed.map(label))} could not ${what}.${reasons.join('')}`);
}

/** Refuses if a guest runs that is not among `planned`. */
export function requireCovered(here: readonly ListedGuest[], planned: readonly Pick<Move, 'guest'>[]): void {
  const vmids = new Set(planned.map(({ guest }) => guest.vmid));
  const others = here.filter((guest) => !isAtRest(guest) && !vmids.has(guest.vmid));
  if (others.length === 0) return;
  throw new Failure(
    'conflict',
    `${joinFirst(others.map(label))} has started on ${others[0]?.node} or come to it since the plan was made, so the question did not cover it.`,
  );
}

/** The plan may be hours old. A guest that has stopped or left since needs no move, and one that it lacks ends the run. */
function movesStillNeeded(here: readonly ListedGuest[], { leaving, staying }: RebootWork): Move[] {
  const moves = leaving.flatMap((each): Move | [] => {
    const now = here.find(({ vmid }) => vmid === each.guest.vmid);
    if (!now || isAtRest(now) !== isAtRest(each.guest)) return [];
    return { ...each, guest: summaryOf(now) };
  });
  requireCovered(here, [...moves, ...staying]);
  return moves;
}

export async function moveAway(job: Job, progress: Progress, node: string, work: RebootWork): Promise<void> {
  const { guests } = await readInventory(job, { ask: 'all', exactStates: true });
  const here = guests.filter((guest) => guest.node === node);
  const moves = movesStillNeeded(here, work);
  const earlier = progress.of(node).away;
  progress.note(node, { away: [...earlier, ...moves] });
  const results = await moveAll(wayOf(job, 'out'), moves, { stopOnFailure: true });
  const away = moves.flatMap((each, index) => {
    const status = results[index]?.status;
    return status === 'skipped' ? [] : { ...each, left: status === 'done' };
  });
  progress.note(node, { away: [...earlier, ...away] });
  requireMoved(results, `leave ${node}`);
}

/** Waits out a backup, or HA's own move of the guest. Gives `undefined` if it no longer exists. */
async function whenFree(job: Job, guest: GuestSummary): Promise<GuestSummary | undefined> {
  let now = guest;
  const look = async (): Promise<true | undefined> => {
    const live = await follow(job, now);
    now = summaryOf(live);
    if (!isMoving(live) && live.lock !== 'backup') return true;
    job.progress(`waiting for the ${live.lock === 'backup' ? 'backup' : 'migration'} of ${label(guest)}`);
    return undefined;
  };
  const found = await attempt(until(job, look, { forMs: LOCK_MS }));
  if (!(found instanceof Failure)) return now;
  if (found.code === 'not_found') return undefined;
  throw found;
}

/** Gives the guests that are back. */
export async function bringBack(job: Job, progress: Progress, node: string): Promise<number[]> {
  const { away } = progress.of(node);
  if (away.length === 0) return [];
  const moves: Move[] = [];
  const gone = new Set<number>();
  for (const each of away) {
    const now = await whenFree(job, { ...each.guest, node: each.move.target });
    if (!now) gone.add(each.guest.vmid);
    else if (now.node !== node) moves.push(wayBack(each, now));
  }
  progress.note(node, { away: away.map((each) => ({ ...each, left: undefined })) });
  // The two ways cancel out, so neither is left for `pve_undo`.
  const results = await moveAll({ ...wayOf(job, 'back'), undoable: () => {} }, moves);
  const missing = results.map((result) =>
    result.status === 'done' && result.node !== node
      ? { ...result, status: 'failed' as const, error: `conflict: someone else has moved it to ${result.node}.` }
      : result,
  );
  const hasFailed = ({ guest }: Move): boolean =>
    missing.some(({ vmid, status }) => vmid === guest.vmid && status !== 'done');
  const back = away.filter((each) => !hasFailed(each) && !gone.has(each.guest.vmid)).map(({ guest }) => guest);
  for (const guest of back)
    partOf(wayOf(job, 'out'), String(guest.vmid)).undoable('migrate', {
      cannot: `the move of ${label(guest)}, which is back on ${node}`,
    });
  progress.note(node, { away: away.filter(hasFailed).map((each) => ({ ...each, left: undefined })) });
  requireMoved(missing, `return to ${node}`);
  return back.map(({ vmid }) => vmid);
}
