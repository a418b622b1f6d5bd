import * as z from 'zod';
import { guestReverser } from '../../../jobs/guests/guest-reverser.ts';
import { migrateOne } from './migrate.ts';

export const undoMigration = guestReverser({
  operation: migrateOne,
  args: z.object({ target: z.string(), storage: z.string().optional() }),
  left: z.object({ node: z.string() }),
  // HA may have moved this guest back already, which must not block the undo for the others.
  drift: ({ guest }, { args, left }) =>
    guest.node === left.node || guest.node === args.target ? undefined : `it is now on ${guest.node}, not ${left.node}`,
});
