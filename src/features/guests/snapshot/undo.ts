import * as z from 'zod';
import { readSnapshots } from '../../../cluster/guest.ts';
import { guestReverser } from '../../../jobs/guests/guest-reverser.ts';
import { snapshotOne } from './snapshot.ts';

export const undoSnapshot = guestReverser({
  operation: snapshotOne,
  args: z.object({ action: z.literal('delete'), name: z.string() }),
  left: z.object({ snapshot: z.object({ name: z.string(), time: z.number().optional() }) }),
  async drift({ guest }, { left: { snapshot } }, context) {
    const snapshots = await readSnapshots(context, guest);
    const isThere = snapshots.some(({ name, snaptime }) => name === snapshot.name && snaptime === snapshot.time);
    return isThere ? undefined : `its snapshot ${snapshot.name} is gone, or is a newer one`;
  },
});
