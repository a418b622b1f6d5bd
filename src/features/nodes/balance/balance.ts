import { label } from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { readMaintenance } from '../../../cluster/placement/maintenance.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { summarise } from '../../../jobs/fan-out.ts';
import { fanOutGuests, GUESTS } from '../../../jobs/guests/each-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { flagSlot } from '../../../jobs/slot.ts';
import { getNodeStatus } from '../../../pve/api/nodes.ts';
import { applyMigration, type MigrateFields } from '../../guests/migrate/index.ts';
import { afterShifts } from './load.ts';
import { removeNote } from './notes.ts';
import { planBalance } from './plan.ts';
import { type BalanceFields, compare } from './view.ts';
import { type BalanceInput, type BalanceWork, balanceWork } from './work.ts';

const CHECKED = flagSlot('checked at its turn');

type Item = BalanceWork['items'][number];

/** The plan may be an hour old by a guest's turn, and counted on the memory that earlier moves would free. */
async function recheck(job: Job, { guest, move: { target }, needs }: Item): Promise<boolean> {
  job.stopIfObserving();
  const [now, { memory }, closed] = await Promise.all([
    follow(job, guest),
    getNodeStatus(job.api, target),
    attempt(readMaintenance(job)),
  ]);
  const free = memory && memory.total - memory.used;
  const why =
    ((now.node !== guest.node || now.state !== guest.state) && `it is now ${now.state} on ${now.node}`) ||
    (!(closed instanceof Failure) && closed.includes(target) && `${target} is now in HA maintenance mode`) ||
    (free === undefined && `${target} does not tell its free memory`) ||
    (needs > (free ?? 0) &&
      `it needs ${formatSize(needs)} of memory, and ${target} now has ${formatSize(free ?? 0)} free`);
  if (why)
    throw new Failure('conflict', `${label(guest)} was not moved, since ${why}. Repeat the call for a new plan.`);
  return true;
}

async function moveOne(item: Item, job: Job): Promise<MigrateFields> {
  await once(job, CHECKED, () => recheck(job, item));
  return applyMigration(job, item.guest, item.move);
}

async function applyBalance(work: BalanceWork, job: Job): Promise<BalanceFields & { status: 'done' | 'partial' }> {
  const { nodes, items, reason, key } = work;
  if (items.length === 0) return { ...summarise(GUESTS, []), moved: 0, ...compare(nodes, nodes), reason };
  if (work.outdated) {
    const moves = items.map(({ guest, move }) => `${label(guest)} to ${move.target}`);
    throw new Failure(
      'conflict',
      `the cluster has changed since the dry run, so nothing was moved. The plan is now to move ${joinFirst(moves)}. Repeat the call to do that, or with dry_run to see it in full.`,
    );
  }
  // Two runs would each relieve the same node.
  for (const { node } of nodes) {
    const rival = job.claim(`balance of ${node}`);
    if (rival) throw new Failure('conflict', `job ${rival} is balancing these nodes. Wait for it with pve_wait.`);
  }
  removeNote(job, key);

  const results = await fanOutGuests(job, items, { parallel: 1, stopOnFailure: true }, moveOne);
  const summary = summarise(GUESTS, results);
  const made = items.filter((_, index) => results[index]?.status === 'done');
  const after = afterShifts(
    nodes,
    made.map(({ guest, move, load }) => ({ from: guest.node, to: move.target, load })),
  );
  const along = results.flatMap(({ taken_along }): unknown[] => (Array.isArray(taken_along) ? taken_along : []));
  return { ...summary, moved: made.length + along.length, ...compare(nodes, after) };
}

export const balance: Operation<BalanceInput, BalanceWork, Awaited<ReturnType<typeof applyBalance>>> = {
  work: balanceWork,
  plan: planBalance,
  apply: applyBalance,
};
