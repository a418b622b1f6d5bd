import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, label } from '../../../cluster/guest.ts';
import type { Found } from '../../../cluster/guests/find-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { write } from '../../../jobs/write.ts';
import { getBackupJobs, type ListedBackupJob, updateBackupJobRequest } from '../../../pve/api/backups.ts';
import type { ApiRequest } from '../../../pve/request.ts';
import { splitList } from '../../../pve/values.ts';
import { PRIVILEGES } from './privileges.ts';

export const scheduleWork = z.object({ job: z.string(), pool: z.string().optional(), already: z.boolean() });

type ScheduleWork = z.infer<typeof scheduleWork>;
type Member = GuestSummary & { pool?: string };

async function readSchedule({ api }: Context, id: string): Promise<ListedBackupJob> {
  const all = await getBackupJobs(api);
  const found = all.find((schedule) => schedule.id === id);
  if (found) return found;
  const choice = all.length > 0 ? `The jobs are ${joinFirst(all.map((schedule) => schedule.id))}.` : 'There are none.';
  throw new Failure('not_found', `there is no backup job ${quote(id)}. ${choice} Omit job to back up now.`);
}

/**
 * The request that adds the guest, unless the job covers it. It keeps to the job's own way of choosing guests, since
 * Proxmox silently drops `all`, `pool` and `exclude` from a job that is given `vmid`.
 */
function addition(schedule: ListedBackupJob, guest: Member): ApiRequest | undefined {
  const { id, all, node, pool } = schedule;
  const own = String(guest.vmid);
  const put = (params: ApiRequest['params']): ApiRequest => updateBackupJobRequest(id, params);
  if (node && node !== guest.node)
    throw new Failure(
      'conflict',
      `job ${id} runs only on ${node}, and ${label(guest)} is on ${guest.node}. Choose another job.`,
    );
  if (pool) {
    if (pool === guest.pool) return undefined;
    throw new Failure(
      'conflict',
      `job ${id} backs up the pool ${pool}, and cannot list single guests as well. Put ${label(guest)} in that pool with pve_configure, or choose another job.`,
    );
  }
  const [listed, excluded] = [splitList(schedule.vmid), splitList(schedule.exclude)];
  if (!all && excluded.length === 0)
    return listed.includes(own) ? undefined : put({ vmid: [...listed, own].join(',') });
  if (!excluded.includes(own)) return undefined;
  const rest = excluded.filter((vmid) => vmid !== own).join(',');
  return put(rest ? { all: true, exclude: rest } : { all: true, delete: 'exclude' });
}

export async function planSchedule(
  context: Context,
  { guest, listed: { pool } }: Found,
  id: string,
): Promise<Plan<ScheduleWork>> {
  const schedule = await readSchedule(context, id);
  const request = addition(schedule, { ...guest, pool });
  if (request) {
    await requirePrivileges(context, ['/'], PRIVILEGES.job.cluster);
    await requirePrivileges(context, [`/storage/${schedule.storage ?? 'local'}`], PRIVILEGES.job.storage);
  }
  if (schedule.enabled === false) context.warn(`job ${id} is disabled, so it backs nothing up until it is enabled.`);
  const action = request ? `add ${label(guest)} to backup job ${id}` : `leave ${label(guest)} in backup job ${id}`;
  return { work: { job: id, pool, already: !request }, steps: [{ vmid: guest.vmid, action, request }] };
}

export async function addToSchedule(job: Job, guest: GuestSummary, { job: id, pool }: ScheduleWork): Promise<void> {
  // A backup job has no digest, so one of two concurrent edits would drop the other's guest.
  const rival = job.claim(`backup job ${id}`);
  if (rival)
    throw new Failure('conflict', `change ${rival} is editing backup job ${id}. Repeat the call when it has ended.`);
  const missing = async (): Promise<ApiRequest | undefined> =>
    addition(await readSchedule(job, id), { ...guest, pool });
  const request = await missing();
  if (request) {
    await write(job, 'schedule', {
      request,
      doing: `adding ${label(guest)} to backup job ${id}`,
      did: `added ${label(guest)} to backup job ${id}`,
      tookEffect: async () => !(await missing()),
    });
    if (await missing())
      throw new Failure('failed', `Proxmox reported success, but backup job ${id} does not cover ${label(guest)}.`);
  }
  job.undoable('schedule', { cannot: `adding ${label(guest)} to backup job ${id}: edit the job with pve_api` });
}
