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
    'Create, roll back to or delete snapshots. rollback loses all newer data and restarts a guest that ran; it and delete need confirmation. For a copy that survives the disk use pve_backup.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    action: snapshotAction.describe('What to do'),
    name: z.string().trim().describe('Snapshot name; delete takes a comma list'),
    description: z.string().optional().describe('For create'),
    vmstate: z.boolean().optional().describe("create: also save a running VM's memory"),
  },
  operation: snapshot,
  reverser: undoSnapshot,
  view: manyView(
    defineView(snapshotFields, {
      blocks: (done) => [`${guestLine(done)}: ${DID[done.action]} snapshot ${done.snapshot}`],
    }),
  ),
});
