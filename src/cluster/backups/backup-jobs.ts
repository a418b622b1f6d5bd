import type { Verdict } from '../../core/selector.ts';
import { firstLine, joinFirst } from '../../core/text.ts';
import { formatTime } from '../../core/units.ts';
import { getBackupJobs, type ListedBackupJob } from '../../pve/api/backups.ts';
import { AUDIT } from '../../pve/privileges.ts';
import { splitList } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { orWarn, warnIfHidden } from '../gaps.ts';
import type { ListedGuest } from '../inventory.ts';

export type BackupJobRow = {
  id: string;
  enabled: boolean;
  schedule?: string;
  next_run?: string;
  storage?: string;
  node?: string;
  mode?: string;
  covers: string;
  retention?: string;
  comment?: string;
};

export interface BackupJob {
  row: BackupJobRow;
  covers: (guest: ListedGuest) => Verdict;
}

function describeCover({ pool, vmid, all, exclude }: ListedBackupJob): string {
  if (pool) return `pool ${pool}`;
  if (vmid) return joinFirst(splitList(vmid), 50);
  if (!all) return 'none';
  return exclude ? `all except ${joinFirst(splitList(exclude), 50)}` : 'all';
}

async function toJob(context: Context, job: ListedBackupJob): Promise<BackupJob> {
  const { id, enabled = true, schedule, storage, node, mode, pool, 'next-run': next, 'prune-backups': keep } = job;
  const poolIsHidden =
    !!pool && (await warnIfHidden(context, `the guests of backup job ${id}`, `/pool/${pool}`, [AUDIT.pool]));
  const [listed, excluded] = [new Set(splitList(job.vmid).map(Number)), new Set(splitList(job.exclude).map(Number))];
  return {
    row: {
      id,
      enabled,
      schedule,
      next_run: enabled && next ? formatTime(next * 1000) : undefined,
      storage,
      node,
      mode,
      covers: describeCover(job),
      retention:
        typeof keep === 'object'
          ? Object.entries(keep)
              .map((rule) => rule.join('='))
              .join(',')
          : keep,
      comment: firstLine(job.comment),
    },
    covers(guest) {
      if (node && guest.node !== node) return false;
      if (pool) return poolIsHidden && !guest.pool ? undefined : guest.pool === pool;
      return job.vmid ? listed.has(guest.vmid) : !!job.all && !excluded.has(guest.vmid);
    },
  };
}

export async function readBackupJobs(context: Context): Promise<BackupJob[]> {
  const defined = await getBackupJobs(context.api);
  return Promise.all(defined.sort((a, b) => a.id.localeCompare(b.id)).map((job) => toJob(context, job)));
}

/** Reads the enabled backup jobs. Warns and returns `undefined` if they cannot be read. */
export async function readEnabledJobs(context: Context): Promise<BackupJob[] | undefined> {
  return (await orWarn(context, 'backup jobs', readBackupJobs(context)))?.filter(({ row }) => row.enabled);
}
