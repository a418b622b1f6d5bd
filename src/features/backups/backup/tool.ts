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
  title: 'Back up guests',
  description: 'Back guests up now; returns the backup id for pve_restore. Keeps older backups unless prune.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)} (job: ${inWords(beyond(PRIVILEGES.main, PRIVILEGES.job))}).`,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    storage: identifier('Default: that of its last backup, else a shared one'),
    mode: backupMode.optional().describe('Default snapshot: no downtime'),
    notes: z.string().optional().describe("Default: the guest's name"),
    prune: z.boolean().optional().describe("Then delete backups beyond the storage's retention"),
    job: z.string().trim().optional().describe('Instead, add the guests to this scheduled job'),
  },
  operation: backup,
  view: manyView(defineView(backupFields, { blocks: (done) => [`${guestLine(done)}: ${outcome(done)}`] })),
});
