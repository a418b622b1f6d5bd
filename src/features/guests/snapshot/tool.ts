import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests } from '../../../toolkit/parameters.ts';
import { EACH_GUEST } from '../../../toolkit/returns.ts';
import { defineView } from '../../../toolkit/view.ts';
import { PRIVILEGES } from './privileges.ts';
import { snapshot, snapshotAction, snapshotFields } from './snapshot.ts';
import { undoSnapshot } from './undo.ts';

const DID: Record<string, string> = { create: 'took', rollback: 'rolled back to', delete: 'deleted' };

export const snapshotTool = defineChange({
  name: 'pve_snapshot',
  title: 'Take, roll back to or delete snapshots',
  description:
    'Create, roll back to or delete snapshots of guests. Use it before a risky change. To list snapshots use pve_list; to survive disk loss, pve_backup. `rollback` discards newer data, then restarts a running guest or resumes saved memory. `rollback` and `delete` need confirmation and have no undo. ZFS rolls back only to the newest. Raw files and thick LVM take no snapshots. `create` needs an unused `name`.',
  returns: EACH_GUEST,
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['creates', 'alters', 'deletes'],
  parameters: {
    vmid: manyGuests,
    action: snapshotAction.describe('What to do.'),
    name: z
      .string()
      .trim()
      .describe('2 to 40 letters, digits, - or _, starting with a letter. `delete` takes a comma list.'),
    description: z.string().optional().describe('Note, for `create`.'),
    vmstate: z.boolean().optional().describe("With `create`, also save a VM's memory."),
  },
  operation: snapshot,
  reverser: undoSnapshot,
  view: manyView(
    defineView(snapshotFields, {
      blocks: (done) => [`${guestLine(done)}: ${DID[done.action]} snapshot ${done.snapshot}`],
    }),
  ),
});
