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
    'Restore backups (see pve_list) to a new id and name, unless overwrite. Give backup or vmid. For snapshots use pve_snapshot.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    backup: z.string().trim().optional().describe('Volume id'),
    vmid: guestReference.optional().describe('Guest id, name or selector: its newest backup'),
    newid,
    name: z.string().trim().optional().describe('Unused DNS name (SOURCE-NEWID)'),
    node: identifier("Default: the original's if possible"),
    storage: identifier('For the disks (as before)'),
    pool,
    overwrite: z.boolean().optional().describe('Replace the stopped original (or newid), losing its data'),
    isolated: z.boolean().optional().describe('For a drill: new MACs, links down, no tags or onboot'),
    start: z.boolean().optional().describe('Start it afterwards'),
  },
  operation: restore,
  view: manyView(defineView(restoreFields, { blocks: (done) => [`${guestLine(done)}, from ${done.backup}`] })),
});
