import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, guestSummary, label, readSnapshots, summaryOf } from '../../../cluster/guest.ts';
import { type Found, findById } from '../../../cluster/guests/find-guest.ts';
import { isSameSetting } from '../../../cluster/guests/setting-values.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import { type Identity, identityOf, isSameGuest } from '../../../guard/guest-facts.ts';
import type { GuestOperation, ManyInput } from '../../../jobs/guests/each-guest.ts';
import { once, partOf } from '../../../jobs/job.ts';
import type { Operation, PlanStep } from '../../../jobs/operation.ts';
import { type Reversal, reversal, undoNote } from '../../../jobs/undo-note.ts';
import { disksOf } from '../../../pve/guest-config.ts';
import { configureOne, readSettings, shown } from '../../guests/configure/index.ts';
import { destroyOne } from '../../guests/destroy/index.ts';
import { migrateOne } from '../../guests/migrate/index.ts';
import { powerOne } from '../../guests/power/index.ts';
import { snapshotOne } from '../../guests/snapshot/index.ts';

type AnyGuestOperation = GuestOperation<ManyInput, unknown, GuestSummary>;

const REVERSERS: Record<Reversal['by'], AnyGuestOperation> = {
  configure: configureOne,
  power: powerOne,
  destroy: destroyOne,
  snapshot: snapshotOne,
  migrate: migrateOne,
};

const undoneGuest = guestSummary.extend({ pending: z.array(z.string()).optional() });

export const undoFields = z.object({
  undone: z.array(z.string()),
  not_undone: z.array(z.string()),
  results: z.array(undoneGuest),
});

const undoWork = z.object({
  items: z.array(
    z.object({
      guest: guestSummary,
      by: reversal.shape.by,
      args: reversal.shape.args,
      work: z.unknown().optional(),
      actions: z.array(z.string()),
    }),
  ),
  cannot: z.array(z.string()),
});

/** What the journal holds of one of the caller's own changes, the last step first. */
function readNotes({ journal, caller, api }: Context, change: string): { reversals: Reversal[]; cannot: string[] } {
  const records = journal.read(change).filter((record) => record.caller === caller && record.login === api.login);
  const call = records.find((record) => record.event === 'call');
  if (!call)
    throw new Failure(
      'not_found',
      `the journal has no change ${quote(change)} of yours. pve_list with kind changes shows them.`,
    );
  if (!records.some(({ event }) => event === 'outcome'))
    throw new Failure('conflict', `change ${change} has not ended. Wait for it with pve_wait, then undo it.`);
  const byKey = new Map(
    records.flatMap((record) => (record.event === 'undo' ? [[record.key, undoNote.parse(record.undo)] as const] : [])),
  );
  const notes = [...byKey.values()].reverse();
  const reversals = notes.flatMap((note) =>
    'by' in note ? { identity: call.identities[note.vmid] ?? undefined, ...note } : [],
  );
  const cannot = notes.flatMap((note) => ('cannot' in note ? note.cannot : []));
  if (reversals.length > 0) return { reversals, cannot };
  const what =
    cannot.length > 0
      ? cannot.slice(0, 10).join('; ')
      : `this call of ${call.tool} left nothing that is known how to revert`;
  throw new Failure('invalid_input', `change ${change} cannot be undone: ${what}.`);
}

/** How the guest differs from what the change left, if it does. */
async function driftOf(
  context: Context,
  { guest }: Found,
  { identity, left, args }: Reversal & { identity?: Identity },
): Promise<string | undefined> {
  const { settings, config } = await readSettings(context, guest, Object.keys(left.settings ?? {}));
  if (identity && !isSameGuest(identity, identityOf(config)))
    return `the id ${guest.vmid} now belongs to another guest`;
  if (left.state && guest.state !== left.state) return `it is now ${guest.state}, not ${left.state}`;
  // One that is back already, as HA may have seen to, must not keep the others away.
  if (left.node && guest.node !== left.node && guest.node !== args.target)
    return `it is now on ${guest.node}, not ${left.node}`;
  const [key] =
    Object.entries(left.settings ?? {}).find(
      // An older journal may hold a secret that is hidden today.
      ([name, value]) => !isSameSetting(name, value === null ? undefined : shown(name, value), settings[name]),
    ) ?? [];
  if (key === 'digest') return 'its config has changed, and a secret hidden in it may have too';
  if (key) return `its ${key} is now ${quote(settings[key])}, not ${quote(left.settings?.[key] ?? undefined)}`;
  const unused = disksOf(config).filter(({ role }) => role === 'unused');
  const taken = left.detached?.find((volume) => !unused.some((disk) => disk.volume === volume));
  if (taken) return `its detached disk ${taken} has been attached or deleted`;
  const { snapshot } = left;
  const isThere =
    !snapshot ||
    (await readSnapshots(context, guest)).some(
      ({ name, snaptime }) => name === snapshot.name && snaptime === snapshot.time,
    );
  return isThere ? undefined : `its snapshot ${snapshot.name} is gone, or is a newer one`;
}

export const undo: Operation<{ change: string }, z.infer<typeof undoWork>, z.infer<typeof undoFields>> = {
  work: undoWork,

  async plan({ change }, context) {
    const { reversals, cannot } = readNotes(context, change);
    await context.api.checkGuests([...new Set(reversals.map(({ vmid }) => vmid))]);
    const steps: PlanStep[] = [];
    const items: z.infer<typeof undoWork>['items'] = [];
    for (const note of reversals) {
      const { vmid, by, args } = note;
      const found = await attempt(findById(context, vmid));
      if (found instanceof Failure && found.code !== 'not_found') throw found;
      const drift = found instanceof Failure ? 'it no longer exists' : await driftOf(context, found, note);
      if (drift || found instanceof Failure) {
        throw new Failure(
          'conflict',
          `nothing was undone, since ${label(found instanceof Failure ? note : found.guest)} has changed since change ${change}: ${drift}. Set what you want directly.`,
        );
      }
      const plan = await REVERSERS[by].plan(found, { ...args, vmid: String(vmid) }, { ...context, isUndo: true });
      steps.push(...plan.steps);
      items.push({
        guest: summaryOf(found.guest),
        by,
        args,
        work: plan.work,
        actions: plan.steps.map(({ action }) => action),
      });
    }
    return { work: { items, cannot }, steps: [...steps, ...cannot.map((what) => ({ action: `cannot undo ${what}` }))] };
  },

  async apply({ items, cannot }, job) {
    const results: z.infer<typeof undoneGuest>[] = [];
    for (const [index, { guest, by, args, work }] of items.entries()) {
      const operation = REVERSERS[by];
      const input = (): ManyInput => ({ ...job.input(), ...args, vmid: String(guest.vmid) });
      const part = { ...partOf(job, String(index)), input };
      results.push(
        await once(part, 'result', undoneGuest, async () =>
          undoneGuest.parse(await operation.apply(guest, operation.work.parse(work), part)),
        ),
      );
    }
    return { undone: items.flatMap(({ actions }) => actions), not_undone: cannot, results };
  },
};
