import * as z from 'zod';
import { mapLimited } from '../core/concurrency.ts';
import { attempt, ERROR_CODES, Failure } from '../core/errors.ts';
import { isSelector } from '../core/selector.ts';
import { quote } from '../core/text.ts';
import type { Context } from './context.ts';
import { type Found, findGuest, inspect, nothingFound, selectGuests } from './find-guest.ts';
import { type GuestSummary, guestSummary, label, summaryOf } from './guest.ts';
import { readInventory } from './inventory.ts';
import { type Job, partOf } from './jobs/job.ts';
import type { Operation, Plan, PlanStep } from './operation.ts';

export const DEFAULT_PARALLEL = 4;

export interface ManyInput {
  vmid: string;
  parallel?: number;
  stop_on_failure?: boolean;
}

/** An operation on one guest. `eachGuest` makes it take selectors too. */
export interface GuestOperation<Input, Work, Fields extends GuestSummary> {
  work: z.ZodType<Work>;
  plan(found: Found, input: Input, context: Context): Promise<Plan<Work>>;
  apply(guest: GuestSummary, work: Work, job: Job<Input>): Promise<Fields>;
  /** Whether a guest that is done still trips `stop_on_failure`. */
  tripsStop?(fields: Fields): boolean;
}

const refusal = z.object({ code: z.enum(ERROR_CODES), message: z.string() });
const batch = z.object({
  selected: z.boolean(),
  parallel: z.number(),
  stopOnFailure: z.boolean(),
  items: z.array(z.object({ guest: guestSummary, work: z.unknown().optional(), refusal: refusal.optional() })),
});

type Batch = z.infer<typeof batch>;
type Item = Batch['items'][number];

export const guestResult = guestSummary
  .extend({ status: z.enum(['failed', 'skipped', 'done']), error: z.string().optional() })
  .loose();
export const manyResult = z.object({
  counts: z.object({ done: z.int(), failed: z.int(), skipped: z.int() }),
  results: z.array(guestResult),
});

type GuestResult = z.infer<typeof guestResult>;

export function eachGuest<Input extends ManyInput, Work, Fields extends GuestSummary>(
  single: GuestOperation<Input, Work, Fields>,
): Operation<Input, Batch, object> {
  const applyTo = ({ guest, work, refusal }: Item, job: Job<Input>): Promise<Fields> =>
    refusal
      ? Promise.reject(new Failure(refusal.code, refusal.message))
      : single.apply(guest, single.work.parse(work), partOf(job, String(guest.vmid)));

  return {
    work: batch,

    async plan(input, context) {
      const selected = isSelector(input.vmid);
      const planFor = async (found: Found): Promise<Planned> => {
        const { steps, work } = await single.plan(found, input, context);
        return { steps, item: { guest: summaryOf(found.guest), work } };
      };
      const planned = selected
        ? await planSelection(context, input.vmid, planFor)
        : [await planFor(await findGuest(context, input.vmid))];
      const stopOnFailure = input.stop_on_failure ?? false;
      const parallel = input.parallel ?? (stopOnFailure ? 1 : DEFAULT_PARALLEL);
      return {
        steps: planned.flatMap(({ steps }) => steps),
        work: { selected, parallel, stopOnFailure, items: planned.map(({ item }) => item) },
      };
    },

    async apply({ selected, parallel, stopOnFailure, items }, job) {
      if (!selected && items[0]) return applyTo(items[0], job);
      const failures: Failure[] = [];
      let [finished, stopped] = [0, false];
      const report = (doing: string): void =>
        job.progress(`${finished} of ${items.length} guests; ${doing}`, (100 * finished) / items.length);
      const results = await mapLimited(items, parallel, async (item): Promise<GuestResult> => {
        const key = `${item.guest.vmid}/outcome`;
        // A replay must not skip a guest that was begun, nor judge a finished one by its state of today.
        const earlier = job.recall(key, z.enum(['begun', 'ended']));
        let result = earlier === 'ended' ? job.load(`guest-${item.guest.vmid}`, guestResult) : undefined;
        if (!result && stopped && !earlier) return { ...item.guest, status: 'skipped' };
        if (!result) {
          job.remember(key, 'begun');
          const outcome = await attempt(applyTo(item, { ...job, progress: report }));
          if (outcome instanceof Failure) failures.push(outcome);
          result =
            outcome instanceof Failure
              ? { ...item.guest, status: 'failed', error: job.redact(String(outcome)) }
              : { ...outcome, status: 'done', tripped: single.tripsStop?.(outcome) };
          job.save(`guest-${item.guest.vmid}`, result);
          job.remember(key, 'ended');
        }
        const { tripped, ...shown } = result;
        stopped ||= stopOnFailure && (shown.status === 'failed' || tripped === true);
        finished++;
        return shown;
      });
      return summarise(results, failures[0]);
    },
  };
}

interface Planned {
  steps: PlanStep[];
  item: Item;
}

async function planSelection(
  context: Context,
  selector: string,
  planFor: (found: Found) => Promise<Planned>,
): Promise<Planned[]> {
  const inventory = await readInventory(context, { live: true });
  const guests = selectGuests(context, inventory, selector);
  if (guests.length === 0) throw await nothingFound(context, inventory, `no guest matches ${quote(selector)}.`);
  return mapLimited(guests, 8, async (listed) => {
    const planned = await attempt(inspect(context, inventory, listed).then(planFor));
    if (!(planned instanceof Failure)) return planned;
    return {
      steps: [{ vmid: listed.vmid, action: `leave ${label(listed)} out: ${String(planned)}` }],
      item: { guest: summaryOf(listed), refusal: { code: planned.code, message: planned.message } },
    };
  });
}

function summarise(unsorted: GuestResult[], firstFailure: Failure | undefined): object {
  const having = (status: GuestResult['status']): GuestResult[] =>
    unsorted.filter((result) => result.status === status);
  const [failed, skipped, done] = [having('failed'), having('skipped'), having('done')];
  if (done.length === 0) {
    const reasons = failed.slice(0, 10).map((result) => `\n${label(result)}: ${result.error}`);
    const code = failed.some(({ error }) => error?.startsWith('outcome_unknown'))
      ? 'outcome_unknown'
      : (firstFailure?.code ?? 'failed');
    throw new Failure(
      code,
      `no guest succeeded: ${failed.length} failed, ${skipped.length} skipped.${reasons.join('')}`,
    );
  }
  return {
    status: done.length === unsorted.length ? 'done' : 'partial',
    counts: { done: done.length, failed: failed.length, skipped: skipped.length },
    results: [...failed, ...skipped, ...done],
  };
}
