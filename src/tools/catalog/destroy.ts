import * as z from 'zod';
import { destroy } from '../../ops/destroy.ts';
import { guestSummary } from '../../ops/guest.ts';
import { defineChange } from '../define-change.ts';
import { guestLine } from '../format.ts';
import { manyView } from '../many-view.ts';
import { manyGuests } from '../parameters.ts';
import { defineView } from '../view.ts';

export const destroyTool = defineChange({
  name: 'pve_destroy',
  title: 'Delete guests',
  description:
    'Delete guests with their disks and snapshots, for good; backups stay. Needs confirmation. To only turn one off use pve_power. Needs VM.Allocate.',
  effects: ['destroy'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    stop: z.boolean().optional().describe('Cut the power first if running'),
    purge: z.boolean().optional().describe('Also remove from backup jobs, replication and HA'),
  },
  operation: destroy,
  view: manyView(defineView(guestSummary, { text: guestLine })),
});
