import * as z from 'zod';
import { joinFirst } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { identifier, manyGuests } from '../../../toolkit/parameters.ts';
import { beyond, inWords } from '../../../toolkit/privileges.ts';
import { defineView } from '../../../toolkit/view.ts';
import { backup, backupFields, backupMode } from './backup.ts';
import { PRIVILEGES } from './privileges.ts';

function outcome({ backup: volid, size, pruned, job, already }: z.infer<typeof backupFields>): string {
  if (job) return `${already ? 'already in' : 'added to'} backup job ${job}`;
  return `${volid}${size ? ` (${formatSize(size)})` : ''}${pruned ? `; pruned ${joinFirst(pruned) || 'nothing'}` : ''}`;
}

export const backupTool = defineChange({
  name: 'pve_backup',
  title: 'Back up guests, or add them to a backup job',
  description:
    "Back up guests now, and return each backup's id for pve_restore. For a quick rollback point use pve_snapshot instead. Older backups stay unless prune is set, which needs confirmation. A locked guest blocks it, as does a reached retention limit without prune. job makes no backup now, and excludes storage, mode, notes and prune.",
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)} (job: ${inWords(beyond(PRIVILEGES.main, PRIVILEGES.job))}).`,
  effects: ['write'],
  consequences: ['creates', 'alters', 'deletes'],
  parameters: {
    vmid: manyGuests,
    storage: identifier('Backup storage. Default: that of its last backup, else a Backup Server or shared one.'),
    mode: backupMode.optional().describe('Default: snapshot, which keeps VMs running. The others cause downtime.'),
    notes: z.string().optional().describe("Label for the backup. Default: the guest's name."),
    prune: z.boolean().optional().describe("Then delete backups beyond the storage's retention."),
    job: z.string().trim().optional().describe('Id of a scheduled job to add the guests to.'),
  },
  operation: backup,
  view: manyView(defineView(backupFields, { blocks: (done) => [`${guestLine(done)}: ${outcome(done)}`] })),
});
