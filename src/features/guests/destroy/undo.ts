import * as z from 'zod';
import { guestReverser } from '../../../jobs/guests/guest-reverser.ts';
import { destroyOne } from './destroy.ts';

/** Reverts the creation of a guest, whichever tool made it. */
export const undoCreation = guestReverser({
  operation: destroyOne,
  args: z.object({ stop: z.boolean(), purge: z.boolean() }),
  left: z.object({}),
});
