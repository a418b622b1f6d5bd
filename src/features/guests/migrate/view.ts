import { label } from '../../../cluster/guest.ts';
import { joinFirst } from '../../../core/text.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { defineView } from '../../../toolkit/view.ts';
import { recoveredFields } from '../recover/index.ts';
import { migrateFields } from './migrate.ts';

const MOVED = { live: 'moved live', offline: 'moved', restart: 'restarted and moved' };

export const migrationsView = manyView(
  defineView(migrateFields.extend(recoveredFields.shape), {
    blocks(guest) {
      const { mode, from, taken_along: along = [] } = guest;
      if (guest.recovered) {
        const data = guest.replica_time ? ` with its replica of ${guest.replica_time}` : '';
        return [`${guestLine(guest)}, recovered from ${from}${data}`];
      }
      const others = along.length > 0 ? `; HA took ${joinFirst(along.map(label))} along` : '';
      return [`${guestLine(guest)}, ${mode ? `${MOVED[mode]} from ${from}` : 'already there'}${others}`];
    },
  }),
);
