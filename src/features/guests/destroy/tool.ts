import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { destroy } from './destroy.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoCreation } from './undo.ts';

export const destroyTool = defineChange({
  name: 'pve_destroy',
  title: 'Delete guests',
  description:
    'Delete guests with their disks and snapshots, for good; backups stay. Needs confirmation. To only turn one off use pve_power.',
  privileges: PRIVILEGES,
  effects: ['destroy'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    stop: z.boolean().optional().describe('Cut the power first if running'),
    purge: z.boolean().optional().describe('Also remove from backup jobs, replication and HA'),
  },
  operation: destroy,
  reverser: undoCreation,
  view: manyView(defineView(guestSummary, { blocks: (guest) => [guestLine(guest)] })),
});
