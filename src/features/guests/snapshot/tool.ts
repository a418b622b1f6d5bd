import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { PRIVILEGES } from './privileges.ts';
import { snapshot, snapshotAction, snapshotFields } from './snapshot.ts';
import { undoSnapshot } from './undo.ts';

const DID: Record<string, string> = { create: 'took', rollback: 'rolled back to', delete: 'deleted' };

export const snapshotTool = defineChange({
  name: 'pve_snapshot',
  title: 'Take, roll back to or delete snapshots',
  description:
    'Create, roll back to or delete snapshots of guests. Use it before a risky change; to list snapshots use pve_list, and to survive disk loss pve_backup. rollback discards newer data and restarts a running guest; it and delete need confirmation. ZFS rolls back only to the newest. description and vmstate go only with create. Raw files and thick LVM take no snapshots.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['creates', 'alters', 'deletes'],
  parameters: {
    vmid: manyGuests,
    action: snapshotAction.describe('What to do with the named snapshot.'),
    name: z
      .string()
      .trim()
      .describe('2 to 40 letters, digits, - or _, starting with a letter. delete takes a comma list.'),
    description: z.string().optional().describe('A note to store with it.'),
    vmstate: z.boolean().optional().describe("Also save a running VM's memory."),
  },
  operation: snapshot,
  reverser: undoSnapshot,
  view: manyView(
    defineView(snapshotFields, {
      blocks: (done) => [`${guestLine(done)}: ${DID[done.action]} snapshot ${done.snapshot}`],
    }),
  ),
});
