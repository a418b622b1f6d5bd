import * as z from 'zod';
import { summaryOf } from '../../../cluster/guest.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { warnOfNeighbours } from '../../../cluster/placement/apart.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { summarise } from '../../../jobs/fan-out.ts';
import { GUESTS, type GuestResult, guestResult, manyResult } from '../../../jobs/guests/each-guest.ts';
import type { Job } from '../../../jobs/job.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { fileSlot } from '../../../jobs/slot.ts';
import { isMoving } from '../../guests/migrate/index.ts';
import { awaitIncoming } from './incoming.ts';
import { awaitFailback, moveAll } from './moves.ts';
import { planDrain } from './plan.ts';
import { rebootEmptyNode } from './reboot.ts';
import { type DrainInput, type DrainWork, drainWork } from './work.ts';

/** `empty` is absent where it cannot be known. */
export const drainFields = manyResult.extend({
  node: z.string(),
  empty: z.boolean().optional(),
  rebooted: z.boolean().optional(),
});

const placement = z.object({ results: z.array(guestResult), empty: z.boolean().optional() });
const PLACEMENT = fileSlot('census', placement);

/** Where every guest is in the end. Some may have come back, and others may have arrived. */
async function readPlacement(job: Job, work: DrainWork, moved: GuestResult[]): Promise<z.infer<typeof placement>> {
  const { node } = work;
  if (work.failback) await awaitFailback(job);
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
  const refusal = drained ? await rebootEmptyNode(job, node) : new Failure('conflict', 'it was not drained in full.');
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
