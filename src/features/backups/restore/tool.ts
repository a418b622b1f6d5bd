import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { guestReference, identifier, newid, pool } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { restoreFields } from './apply.ts';
import { PRIVILEGES } from './privileges.ts';
import { restore } from './restore.ts';

export const restoreTool = defineChange({
  name: 'pve_restore',
  title: 'Restore guests from backups',
  description:
    'Restore backups as new guests, leaving the originals alone, and return their ids. For snapshots use pve_snapshot. Give backup (from pve_list) or vmid, not both; a selector excludes newid and name. overwrite instead replaces the original or newid, which must be stopped; it needs confirmation, has no undo, and excludes isolated.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['creates', 'deletes'],
  parameters: {
    backup: z.string().trim().optional().describe("A backup's volume id."),
    vmid: guestReference.optional().describe('Guest id, name or selector: restores its newest backup.'),
    newid,
    name: z.string().trim().optional().describe("Unused DNS name. Default: the original's plus the new id."),
    node: identifier("Default: the original's node, if it has room."),
    storage: identifier('Storage for the disks. Default: as in the backup.'),
    pool,
    overwrite: z.boolean().optional().describe('Replace the guest, losing its data.'),
    isolated: z.boolean().optional().describe('For a test copy: new MACs, network links down, no start at boot.'),
    start: z.boolean().optional().describe('Start it afterwards.'),
  },
  operation: restore,
  view: manyView(defineView(restoreFields, { blocks: (done) => [`${guestLine(done)}, from ${done.backup}`] })),
});
