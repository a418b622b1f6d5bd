import { some } from '../../core/text.ts';
import { label } from '../../ops/guest.ts';
import { migrate, migrateFields } from '../../ops/migrate/migrate.ts';
import { defineChange } from '../define-change.ts';
import { guestLine } from '../format.ts';
import { manyView } from '../many-view.ts';
import { identifier, manyGuests } from '../parameters.ts';
import { defineView } from '../view.ts';

const MOVED = { live: 'moved live', offline: 'moved', restart: 'restarted and moved' };

export const migrationsView = manyView(
  defineView(migrateFields, {
    text(guest) {
      const { mode, from, taken_along: along = [] } = guest;
      const others = along.length > 0 ? `; HA took ${some(along.map(label))} along` : '';
      return `${guestLine(guest)}, ${mode ? `${MOVED[mode]} from ${from}` : 'already there'}${others}`;
    },
  }),
);

export const migrateTool = defineChange({
  name: 'pve_migrate',
  title: 'Move guests to another node',
  description:
    'Move guests and their local disks to another node. Running VMs move live; running containers are restarted. To only move disks use pve_configure. Needs VM.Migrate.',
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    target: identifier('Node (chosen by free memory and storage)'),
    storage: identifier('For local disks on the target (the same names)'),
  },
  operation: migrate,
  view: migrationsView,
});
