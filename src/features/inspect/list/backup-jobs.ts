import { readBackupJobs } from '../../../cluster/backups/backup-jobs.ts';
import type { Context } from '../../../cluster/context.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import type { Listing } from './listing.ts';

export async function listBackupJobs(context: Context, { select, node, storage, guests }: Scope): Promise<Listing> {
  const wanted = (await readBackupJobs(context)).filter(
    ({ row, covers }) =>
      (!node || (row.node ?? node) === node) &&
      (!storage || row.storage === storage) &&
      (!select || guests.some((guest) => covers(guest))),
  );
  return {
    columns: ['id', 'enabled', 'schedule', 'next_run', 'storage', 'node', 'mode', 'covers', 'retention', 'comment'],
    rows: wanted.map(({ row }) => row),
  };
}
