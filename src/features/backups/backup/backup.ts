import * as z from 'zod';
import { readBackups } from '../../../cluster/backups/backups.ts';
import type { Context } from '../../../cluster/context.ts';
import {
  type GuestSummary,
  guestSummary,
  type LiveGuest,
  label,
  readConfig,
  refuseLocked,
  summaryOf,
} from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { readTaskLog } from '../../../cluster/tasks.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { eachGuest, type GuestOperation, type ManyInput } from '../../../jobs/guests/each-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { slot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { vzdumpRequest } from '../../../pve/api/backups.ts';
import { leftOutOfBackup } from '../../../pve/backup-config.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import { chooseDestination, describePruning, refuseAtLimit } from './destination.ts';
import { PRIVILEGES } from './privileges.ts';
import { addToSchedule, planSchedule, scheduleWork } from './schedule.ts';

const EARLIER_BACKUPS = slot('before', z.array(z.string()));

export const backupMode = z.enum(['snapshot', 'suspend', 'stop']);

export interface BackupInput extends ManyInput {
  storage?: string;
  mode?: z.infer<typeof backupMode>;
  notes?: string;
  prune?: boolean;
  job?: string;
}

export const backupFields = guestSummary.extend({
  backup: z.string().optional(),
  size: z.number().optional(),
  pruned: z.array(z.string()).optional(),
  job: z.string().optional(),
  already: z.boolean().optional(),
});

const dumpWork = z.object({
  storage: z.string(),
  mode: backupMode,
  compress: z.string().optional(),
  prune: z.boolean(),
});
const backupWork = z.union([dumpWork, scheduleWork]);

type BackupFields = z.infer<typeof backupFields>;
type DumpWork = z.infer<typeof dumpWork>;

const MAX_NOTES = 1024;
const DOWNTIME = { snapshot: '', suspend: '; it is paused meanwhile', stop: '; it is shut down, then started again' };

/** Proxmox takes notes as a one-line template. It has escapes for newlines and backslashes, but none for `{{…}}`. */
function notesTemplate(notes = '{{guestname}}'): string {
  const template = notes.replaceAll('\\', '\\\\').replace(/\r?\n/g, '\\n');
  if (/\{\{(?!(cluster|guestname|node|vmid)\}\})[^\s{}]+\}\}/.test(template))
    throw new Failure(
      'invalid_input',
      'Proxmox takes {{…}} in notes for a variable, and knows only cluster, guestname, node and vmid. Remove the braces.',
    );
  if (template.length > MAX_NOTES)
    throw new Failure('invalid_input', `notes may have ${MAX_NOTES} characters. Shorten them.`);
  return template;
}

function requestFor({ node, vmid }: GuestAddress, { prune, ...options }: DumpWork, notes?: string): ApiRequest {
  return vzdumpRequest(node, { vmid: String(vmid), ...options, remove: prune, 'notes-template': notesTemplate(notes) });
}

async function planDump(context: Context, guest: LiveGuest, input: BackupInput): Promise<Plan<DumpWork>> {
  const { mode = 'snapshot' } = input;
  const runs = guest.state !== 'stopped';
  refuseLocked(guest);
  if (mode === 'stop' && runs && guest.ha)
    throw new Failure(
      'conflict',
      `HA manages ${label(guest)}, so Proxmox will not stop it for a backup. Use mode snapshot.`,
    );
  await requirePrivileges(context, [`/vms/${guest.vmid}`], PRIVILEGES.main.guest);
  const destination = await chooseDestination(context, guest, input.storage, input.prune ?? false);
  const { storage, compress, retention, prunable } = destination;
  if (!input.prune) refuseAtLimit(guest, destination);
  else if (!retention) context.warn(`${storage} has no retention in Proxmox VE, so nothing is pruned.`);
  const skipped = leftOutOfBackup(await readConfig(context, guest));
  if (skipped.length > 0) context.warn(`backups of ${label(guest)} leave out ${joinFirst(skipped)}.`);

  const work = { storage, mode, compress, prune: !!input.prune && retention !== undefined };
  const pruning = work.prune
    ? `, then prune its ${plural(prunable.length + 1, 'backup')} there to ${retention}, ${describePruning(destination)}`
    : '';
  const action = `back ${label(guest)} up to ${storage}${pruning}${runs ? DOWNTIME[mode] : ''}`;
  return { work, steps: [{ vmid: guest.vmid, action, request: requestFor(guest, work, input.notes) }] };
}

/** A backup's log begins with the options that it was given. */
function wasAskedFor(log: readonly string[], { storage, mode, prune }: DumpWork): boolean {
  const words = log.find((line) => line.startsWith('INFO: starting new backup job:'))?.split(' ') ?? [];
  const given = (option: string): string | undefined => words.find((_, index) => words[index - 1] === `--${option}`);
  return Object.entries({ storage, mode, remove: String(Number(prune)) }).every(
    ([option, value]) => (given(option) ?? value) === value,
  );
}

async function dump(job: Job<BackupInput>, guest: GuestSummary, work: DumpWork): Promise<BackupFields> {
  const store = { node: guest.node, storage: work.storage };
  const before = await once(job, EARLIER_BACKUPS, async () =>
    (await readBackups(job, store, guest.vmid)).map(({ volid }) => volid),
  );
  const { upid } = await write(job, 'backup', {
    request: () => requestFor(guest, work, job.input().notes),
    at: guest,
    types: ['vzdump'],
    isItsTask: async (task) => wasAskedFor(await readTaskLog(job, task), work),
    doing: `backing ${label(guest)} up to ${work.storage}`,
    did: `asked ${guest.node} to back ${label(guest)} up`,
  });
  if (!upid)
    throw new Failure(
      'failed',
      `Proxmox answered OK but backed nothing up, as it does when ${label(guest)} has left ${guest.node}. Repeat the call.`,
    );

  const [after, read] = await Promise.all([readBackups(job, store, guest.vmid), attempt(readTaskLog(job, upid))]);
  const log = read instanceof Failure ? '' : read.join('\n');
  // A scheduled job may have added a backup too, while ours waited its turn.
  const archive = /creating .* archive '(.+)'/.exec(log)?.[1]?.split('/').at(-1) ?? '';
  const [made, rival] = after.filter(({ volid }) => !before.includes(volid) && volid.endsWith(archive));
  if (made && rival)
    throw new Failure(
      'failed',
      `${label(guest)} was backed up, but its task's log does not say whether as ${made.volid} or as ${rival.volid}. See pve_logs with handle ${upid}`,
    );
  if (!made)
    throw new Failure(
      'failed',
      `Proxmox reported success, but ${work.storage} has no new backup of ${label(guest)}. See pve_logs with handle ${upid}`,
    );
  if (log.includes("trying 'suspend' mode instead"))
    job.warn(`${label(guest)} was paused for its backup, since its storage takes no snapshots.`);
  const pruned = work.prune ? before.filter((volid) => after.every((kept) => kept.volid !== volid)) : undefined;
  const lost = pruned?.length ? `, nor the pruning of ${plural(pruned.length, 'older backup')}` : '';
  job.undoable('backup', { cannot: `the backup ${made.volid}, which stays until it is pruned or deleted${lost}` });
  return { ...(await settle(job, guest)), backup: made.volid, size: made.size, pruned };
}

/** Waits until a backup's stop or pause is over, and returns the guest. */
async function settle(job: Job, guest: GuestSummary): Promise<GuestSummary> {
  let now = guest;
  const look = async (): Promise<true | undefined> => {
    now = summaryOf(await follow(job, now));
    return guest.state !== 'running' || now.state === 'running' || undefined;
  };
  if (!(await until(job, look, { forMs: 15_000 })))
    job.warn(`${label(guest)} ran before its backup, but is now ${now.state}.`);
  return now;
}

const backupOne: GuestOperation<BackupInput, z.infer<typeof backupWork>, BackupFields> = {
  work: backupWork,

  plan: (found, input, context) =>
    input.job === undefined ? planDump(context, found.guest, input) : planSchedule(context, found, input.job),

  async apply(guest, work, job) {
    if (!('job' in work)) return dump(job, guest, work);
    if (!work.already) await addToSchedule(job, guest, work);
    return { ...guest, job: work.job, already: work.already || undefined };
  },
};

const each = eachGuest(backupOne);

export const backup: typeof each = {
  ...each,
  plan(input, context) {
    notesTemplate(input.notes);
    if (input.job === undefined) return each.plan(input, context);
    const extra = (['storage', 'mode', 'notes', 'prune'] as const).filter((key) => input[key]);
    if (extra.length > 0)
      throw new Failure(
        'invalid_input',
        `a scheduled job has its own settings. Omit ${joinFirst(extra)}, or omit job to back up now.`,
      );
    // Guests are added one at a time, since each edit of the job builds on the one before.
    return each.plan({ ...input, parallel: 1 }, context);
  },
};
