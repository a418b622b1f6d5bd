import * as z from 'zod';
import type { Context } from '../../cluster/context.ts';
import { type GuestSummary, guestSummary, type LiveGuest, label, summaryOf } from '../../cluster/guest.ts';
import { findById } from '../../cluster/guests/find-guest.ts';
import { identity, identityOf, isSameGuest } from '../../guard/guest-facts.ts';
import { getGuestConfig } from '../../pve/api/guests.ts';
import type { GuestConfig } from '../../pve/guest-config.ts';
import { defineReverser, type Reverser } from '../reverser.ts';
import type { GuestOperation } from './each-guest.ts';

export const undoneGuest = guestSummary.extend({ pending: z.array(z.string()).optional() });

interface GuestReverserDefinition<Args, Left, Work> {
  operation: GuestOperation<NoInfer<Args> & { vmid: string }, Work, GuestSummary>;
  /** The operation's arguments besides `vmid`, as the undo note has them. */
  args: z.ZodType<Args>;
  /** What the step left, as the undo note has it. */
  left: z.ZodType<Left>;
  /** How the guest differs from what the step left. That it is still the same guest has been checked. */
  drift?: (
    now: { guest: LiveGuest; config: GuestConfig },
    note: { args: Args; left: Left },
    context: Context,
  ) => string | undefined | Promise<string | undefined>;
}

/** Reverts a step on a guest with an operation on one guest. The note is `{ vmid, identity?, by, args, left }`. */
export function guestReverser<Args extends object, Left, Work>({
  operation,
  args,
  left,
  drift,
}: GuestReverserDefinition<Args, Left, Work>): Reverser {
  return defineReverser({
    note: z.object({ vmid: z.number(), identity: identity.optional(), args, left }),
    find: (note, context) => findById(context, note.vmid),
    label: (note, found) => label(found?.guest ?? note),
    async drift({ guest }, note, context) {
      const config = await getGuestConfig(context.api, guest);
      if (note.identity && !isSameGuest(note.identity, identityOf(config)))
        return `the id ${guest.vmid} now belongs to another guest`;
      return drift?.({ guest, config }, note, context);
    },
    work: z.object({ guest: guestSummary, args, work: z.unknown().optional() }),
    async plan(found, note, context) {
      const { steps, work } = await operation.plan(found, { ...note.args, vmid: String(note.vmid) }, context);
      return { steps, work: { guest: summaryOf(found.guest), args: note.args, work } };
    },
    async apply(stored, job) {
      const input = (): Args & { vmid: string } => {
        job.stopIfObserving();
        return { ...stored.args, vmid: String(stored.guest.vmid) };
      };
      return undoneGuest.parse(
        await operation.apply(stored.guest, operation.work.parse(stored.work), { ...job, input }),
      );
    },
  });
}
