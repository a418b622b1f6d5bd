import * as z from 'zod';
import { guestReverser } from '../../../jobs/guests/guest-reverser.ts';
import { powerAction, powerOne } from './power.ts';

export const undoPower = guestReverser({
  operation: powerOne,
  args: z.object({ action: powerAction }),
  left: z.object({ state: z.string() }),
  drift: ({ guest }, { left }) =>
    guest.state === left.state ? undefined : `it is now ${guest.state}, not ${left.state}`,
});
