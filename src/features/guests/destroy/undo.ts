import * as z from 'zod';
import { guestReverser } from '../../../jobs/guests/guest-reverser.ts';
import { destroyOne } from './destroy.ts';

/** Reverts the making of a guest, by whichever tool. */
export const undoCreation = guestReverser({
  operation: destroyOne,
  args: z.object({ stop: z.boolean(), purge: z.boolean() }),
  left: z.object({}),
});
