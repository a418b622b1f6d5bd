import * as z from 'zod';
import type { Context } from '../../cluster/context.ts';
import { type GuestSummary, guestSummary, label, summaryOf } from '../../cluster/guest.ts';
import { type Found, findGuest, inspect, requireGuests } from '../../cluster/guests/find-guest.ts';
import { type Inventory, type ListedGuest, readInventory } from '../../cluster/inventory.ts';
import { mapLimited } from '../../core/concurrency.ts';
import { attempt, ERROR_CODES, type ErrorCode, Failure } from '../../core/errors.ts';
import { isSelector } from '../../core/selector.ts';
import { joinFirst, plural } from '../../core/text.ts';
import { formatTime } from '../../core/units.ts';
import { FinalFailure, Interrupted, type Job, partOf } from '../job.ts';
import type { Operation, Plan, PlanStep } from '../operation.ts';
import { NoLongerPlanned } from '../resume.ts';

export const DEFAULT_PARALLEL = 4;

export interface ManyInput {
  vmid: string;
  parallel?: number;
  stop_on_failure?: boolean;
}

/** An operation on one guest. `eachGuest` makes it take selectors too. */
export interface GuestOperation<Input, Work, Fields extends GuestSummary>
  extends Pick<Operation<Input, Work, Fields>, 'work' | 'repeat'> {
  plan(found: Found, input: Input, context: Context): Promise<Plan<Work>>;
  apply(guest: GuestSummary, work: Work, job: Job<Input>): Promise<Fields>;
  /** Whether a guest that is done still trips `stop_on_failure`. */
  tripsStop?(fields: Fields): boolean;
}

export const refusal = z.object({ code: z.enum(ERROR_CODES), message: z.string() });
const batch = z.object({
  selected: z.boolean(),
  parallel: z.number(),
  stopOnFailure: z.boolean(),
  items: z.array(
    z.object({
      guest: guestSummary,
      work: z.unknown().optional(),
      refusal: refusal.optional(),
      /** Why the selector could not be judged on it. */
      undecided: z.string().optional(),
    }),
  ),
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

export type GuestResult = z.infer<typeof guestResult>;

export function eachGuest<Input extends ManyInput, Work, Fields extends GuestSummary>(
  single: GuestOperation<Input, Work, Fields>,
): Operation<Input, Batch, object> {
  return {
    work: batch,
    repeat: (input) => single.repeat?.(input) ?? 'resend',

    async plan(input, context) {
      const selected = isSelector(input.vmid);
      const planFor = async (found: Found): Promise<Planned> => {
        const { steps, work } = await single.plan(found, input, context);
        return { steps, item: { guest: summaryOf(found.guest), work } };
      };
      const planned = await (selected ? planSelection : planOne)(context, input.vmid, planFor);
      const stopOnFailure = input.stop_on_failure ?? false;
      const parallel = input.parallel ?? (stopOnFailure ? 1 : DEFAULT_PARALLEL);
      return {
        steps: planned.flatMap(({ steps }) => steps),
        work: { selected, parallel, stopOnFailure, items: planned.map(({ item }) => item) },
      };
    },

    async apply({ selected, items, ...pace }, job) {
      const applyTo = async ({ guest, work, refusal }: Item, part: Job<Input>): Promise<Fields> => {
        if (refusal) throw new Failure(refusal.code, refusal.message);
        return single.apply(guest, single.work.parse(work), part);
      };
      if (!selected && items[0]) return applyTo(items[0], partOf(job, String(items[0].guest.vmid)));
      const matched = items.filter(({ undecided }) => !undecided);
      const tripsStop = (fields: Fields): boolean => single.tripsStop?.(fields) ?? false;
      return summarise([
        ...(await fanOut(job, matched, { ...pace, tripsStop, perishes: true }, applyTo)),
        ...skippedOf(items),
      ]);
    },
  };
}

interface Pace<Fields> {
  parallel: number;
  stopOnFailure?: boolean;
  tripsStop?(fields: Fields): boolean;
  /** A guest's result is true only of its moment, as a backup's or a command's is. */
  perishes?: boolean;
}

function savedName({ vmid }: GuestSummary): string {
  return `guest-${vmid}`;
}

/** Saved at once, since a later process would not know that the job had lain idle. */
function skipIfOld(job: Job, guest: GuestSummary): void {
  if (job.idleSince === undefined) return;
  const result = job.load(savedName(guest), guestResult);
  if (result?.status !== 'done' || result.state === 'destroyed') return;
  const error = `the interrupted job did this by ${formatTime(job.idleSince)}, and it was not done again. Name the guest in a new call to repeat it.`;
  job.save(savedName(guest), { ...summaryOf(result), status: 'skipped', error, tripped: result.tripped });
}

/** Applies `work` to each item, a few at a time. One's failure is its own result, thrown or given as its `status`. */
export async function fanOut<Input, Each extends { guest: GuestSummary }, Fields extends GuestSummary>(
  job: Job<Input>,
  items: readonly Each[],
  pace: Pace<Fields>,
  work: (item: Each, part: Job<Input>) => Promise<Fields>,
): Promise<GuestResult[]> {
  let [finished, stopped, broken] = [0, false, false];
  const lastActivity = new Map<Each, string>();
  if (pace.perishes) for (const { guest } of items) skipIfOld(job, guest);

  const attemptOne = async (item: Each, part: Job<Input>): Promise<GuestResult> => {
    const intend = (key: string, value: unknown): void => {
      if (!part.recall('begun', z.boolean())) part.remember('begun', true);
      part.intend(key, value);
    };
    const progress = (doing: string): void => {
      lastActivity.set(item, doing);
      job.progress(`${finished} of ${items.length} guests; ${doing}`, (100 * finished) / items.length);
    };
    const finishedSteps = (): string[] => part.recall('did', z.array(z.string())) ?? [];
    const did = (text: string): void => {
      part.remember('did', [...new Set([...finishedSteps(), job.redact(text)])]);
      part.did(text);
    };
    const outcome = await attempt(work(item, { ...part, progress, intend, did }));
    if (outcome instanceof NoLongerPlanned && finishedSteps().length === 0)
      return { ...item.guest, status: 'skipped', error: job.redact(outcome.message) };
    if (outcome instanceof Failure) {
      // An observer's own trouble in reaching Proxmox is not the guest's outcome.
      if (outcome.code === 'unreachable' && part.recall('begun', z.boolean())) job.input();
      // A guest can fail after its change, as when the check of it gets no answer.
      const done = finishedSteps().length > 0 ? `\nalready done: ${joinFirst(finishedSteps())}` : '';
      return { ...item.guest, status: 'failed', error: job.redact(String(outcome)) + done };
    }
    return { status: 'done', ...outcome, tripped: pace.tripsStop?.(outcome) };
  };

  const unsettled = new Set<Each>();
  const settle = async (item: Each): Promise<GuestResult> => {
    const part = partOf(job, String(item.guest.vmid));
    const name = savedName(item.guest);
    // A replay must not judge a finished guest by its state of today, nor skip one whose write has left.
    let result = job.load(name, guestResult);
    if (!result) {
      const begun = part.recall('begun', z.boolean());
      if (broken && !begun) throw new Interrupted();
      if (stopped && !begun) return { ...item.guest, status: 'skipped' };
      result = await attemptOne(item, part).catch((error: unknown) => {
        broken = true;
        if (part.recall('begun', z.boolean())) unsettled.add(item);
        throw error;
      });
      job.save(name, result);
    }
    const { tripped, ...shown } = result;
    stopped ||= (pace.stopOnFailure ?? false) && (shown.status === 'failed' || tripped === true);
    if (shown.status === 'failed' && part.recall('begun', z.boolean())) unsettled.add(item);
    finished++;
    return shown;
  };

  return mapLimited(items, pace.parallel, settle).catch((error: unknown) => {
    if (!(error instanceof Interrupted) || unsettled.size === 0) throw error;
    // If the job ends here, as a cancelled one does, no result will tell of them.
    const work = joinFirst([...unsettled].map((item) => lastActivity.get(item) ?? item.guest.name ?? item.guest.vmid));
    throw new Interrupted(`${error.message} Begun and not finished: ${work}.`.trim());
  });
}

interface Planned {
  steps: PlanStep[];
  item: Item;
}

type Planner = (found: Found) => Promise<Planned>;

async function planOne(context: Context, reference: string, planFor: Planner): Promise<Planned[]> {
  const found = await findGuest(context, reference);
  await context.api.checkGuests([found.guest.vmid]);
  return [await planFor(found)];
}

/** The step has no `vmid`, since policy must not refuse the call for a guest that may not even be meant. */
export function planSkip({ silent }: Inventory, listed: ListedGuest): Planned {
  const silence = silent.get(listed.node);
  const cause = silence ? `node ${listed.node} ${silence}` : 'what it asks about could not be read';
  const undecided = `whether the selector matches it is unknown, since ${cause}.`;
  return { steps: [{ action: `skip ${label(listed)}: ${undecided}` }], item: { guest: summaryOf(listed), undecided } };
}

export function skippedOf(items: readonly Pick<Item, 'guest' | 'undecided'>[]): GuestResult[] {
  return items.flatMap(({ guest, undecided }) => (undecided ? { ...guest, status: 'skipped', error: undecided } : []));
}

async function planSelection(context: Context, selector: string, planFor: Planner): Promise<Planned[]> {
  const inventory = await readInventory(context, { ask: 'all', exactStates: selector.includes('state') });
  const { guests, undecided } = await requireGuests(context, inventory, selector);
  await context.api.checkGuests(guests.map(({ vmid }) => vmid));
  context.progress(`planning for ${plural(guests.length, 'guest')}`);
  const matched = await mapLimited(guests, 8, async (listed): Promise<Planned> => {
    const planned = await attempt(inspect(context, inventory, listed).then(planFor));
    if (!(planned instanceof Failure)) return planned;
    if (planned.code === 'denied') throw planned;
    return {
      steps: [{ vmid: listed.vmid, action: `leave ${label(listed)} out: ${String(planned)}` }],
      item: { guest: summaryOf(listed), refusal: { code: planned.code, message: planned.message } },
    };
  });
  return [...matched, ...undecided.map((listed) => planSkip(inventory, listed))];
}

export function summarise(unsorted: GuestResult[]): z.infer<typeof manyResult> & { status: 'done' | 'partial' } {
  const having = (status: GuestResult['status']): GuestResult[] =>
    unsorted.filter((result) => result.status === status);
  const [failed, skipped, done] = [having('failed'), having('skipped'), having('done')];
  if (done.length === 0 && failed.length > 0) {
    const reasons = failed.slice(0, 10).map((result) => `\n${label(result)}: ${result.error}`);
    const codes = failed.flatMap(({ error }): ErrorCode[] =>
      ERROR_CODES.filter((code) => error?.startsWith(`${code}:`)),
    );
    const code = codes.includes('outcome_unknown') ? 'outcome_unknown' : (codes[0] ?? 'failed');
    throw new FinalFailure(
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
