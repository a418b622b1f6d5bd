import type { Context } from '../../../../cluster/context.ts';
import { orWarn } from '../../../../cluster/gaps.ts';
import { label } from '../../../../cluster/guest.ts';
import type { ListedGuest } from '../../../../cluster/inventory.ts';
import { byField } from '../../../../cluster/survey/rows.ts';
import { type ListedTask, readTaskRows } from '../../../../cluster/survey/tasks.ts';
import { parseWhere } from '../../../../cluster/survey/where.ts';
import { readTaskLog } from '../../../../cluster/tasks.ts';
import { attempt, Failure } from '../../../../core/errors.ts';
import { plural } from '../../../../core/text.ts';
import { formatDuration } from '../../../../core/units.ts';
import { getTaskLog } from '../../../../pve/api/tasks.ts';
import { parseUpid } from '../../../../pve/upid.ts';
import { type Check, sharedRead, type Target } from './check.ts';
import { type Draft, selectorOf } from './finding.ts';

/** These fail whenever a browser tab closes. */
export const CONSOLE_TASK = /^(vnc|spice|term)(proxy|shell)$/;
export const START_TASK = /^(qm|vz|ha)start$/;
const STOP_TASK = /^(qm|vz|ha)(stop|shutdown)$/;
const MOST_JOB_LOGS = 60;
const LOGS_AT_ONCE = 4;

export type FailedTask = ListedTask & { guest?: ListedGuest };

const idOf = ({ upid }: ListedTask): string => parseUpid(upid)?.id ?? '';

/** Only the first line of its log tells one backup job from another on the same node. */
async function readJobLines({ api }: Context, rows: ListedTask[]): Promise<Map<ListedTask, string | undefined>> {
  const jobs = rows.filter((task) => task.type === 'vzdump' && !idOf(task));
  const troubled = new Set(jobs.filter(({ result }) => result === 'failed').map(({ node }) => node));
  const read = async (task: ListedTask): Promise<[ListedTask, string | undefined]> => {
    const lines = await attempt(getTaskLog(api, task.node, task.upid, { limit: 1 }));
    const command = lines instanceof Failure ? undefined : /starting new backup job: (.*)/.exec(lines[0] ?? '')?.[1];
    // Its options come in no fixed order.
    return [task, command?.split(' --').sort().join()];
  };
  return new Map(
    await Promise.all(
      jobs
        .filter(({ node }) => troubled.has(node))
        .slice(0, MOST_JOB_LOGS)
        .map(read),
    ),
  );
}

/** Whether a failure no longer matters, because the guest is gone or has reached the task's goal. */
function isMoot({ type, vmid, guest }: FailedTask): boolean {
  if (!guest) return vmid !== undefined && !/(create|restore)$/.test(type);
  return START_TASK.test(type) ? guest.state === 'running' : STOP_TASK.test(type) && guest.state === 'stopped';
}

/**
 * Reads recent tasks, newest first, from every node, since a guest may have moved between tries. For one guest, all
 * tasks of its own node are read, since a backup job's task names no guest.
 */
const recentTasks = sharedRead(async (context, { live: { inventory }, guest: only }): Promise<ListedTask[]> => {
  const scope = { inventory, guests: [], where: parseWhere('age<3d') };
  if (!only) return readTaskRows(context, scope);
  const others = { ...inventory, nodes: inventory.nodes.filter(({ node }) => node !== only.node) };
  const lists = await Promise.all([
    readTaskRows(context, { ...scope, node: only.node }),
    readTaskRows(context, { ...scope, inventory: others, guests: [only], select: selectorOf([only]) }),
  ]);
  return lists.flat().sort(byField('age', false));
});

/** The work whose latest try failed, newest first. */
export const liveFailures = sharedRead(async (context, target): Promise<FailedTask[]> => {
  const { live, guest: only } = target;
  const rows = (await recentTasks(context, target)).filter(({ vmid }) => !only || vmid === only.vmid);
  const jobLines = await readJobLines(context, rows);
  const workOf = (task: ListedTask): string =>
    [task.type, task.vmid ?? [task.node, idOf(task), jobLines.get(task)]].join(' ');
  const ended = rows.filter(({ result, type }) => result !== 'running' && !CONSOLE_TASK.test(type));
  const latest = new Map(ended.toReversed().map((task) => [workOf(task), task]));
  const byId = new Map<number | undefined, ListedGuest>(
    (only ? [only] : live.inventory.guests).map((guest) => [guest.vmid, guest]),
  );
  return ended
    .filter((task) => task.result === 'failed' && latest.get(workOf(task)) === task)
    .map((task): FailedTask => ({ ...task, guest: byId.get(task.vmid) }))
    .filter((task) => !isMoot(task) && (!live.node || live.node === task.node || live.node === task.guest?.node));
});

/** An exit status such as "job errors" says little; the log has the cause. */
async function readCauses(context: Context, { upid, error = '' }: ListedTask): Promise<string[]> {
  const log = await attempt(readTaskLog(context, upid));
  if (log instanceof Failure) {
    context.warn(`the cause of a failed task is unknown: ${log.message}`);
    return [];
  }
  const lines = log.filter((line) => !line.startsWith('TASK ') && !line.endsWith(error));
  const errors = lines.filter((line) => /\berror\b|failed/i.test(line));
  return (errors.length > 0 ? errors.slice(0, 2) : lines.slice(-1)).map((line) => `log: ${line}`);
}

function subjectOf({ guest, vmid, node }: FailedTask): string {
  return vmid === undefined ? `node ${node}` : label(guest ?? { vmid });
}

/** Lists the backup jobs since the guest's last single backup, newest first, back to the oldest that failed. */
function jobsInDoubt(rows: readonly ListedTask[], { vmid, node }: ListedGuest): ListedTask[] {
  const backups = rows.filter((task) => task.node === node && task.type === 'vzdump' && task.result !== 'running');
  // `liveFailures` covers a backup of this guest alone.
  const alone = backups.findIndex((task) => task.vmid === vmid);
  const jobs = backups.slice(0, alone < 0 ? undefined : alone).filter((task) => !idOf(task));
  return jobs.slice(0, jobs.findLastIndex(({ result }) => result === 'failed') + 1).slice(0, MOST_JOB_LOGS);
}

/** A job over several guests names none in its task; only its log tells which of them failed. */
async function failedInJob(context: Context, target: Target): Promise<Draft[]> {
  const { guest } = target;
  if (!guest) return [];
  const jobs = jobsInDoubt(await recentTasks(context, target), guest);
  const ending = new RegExp(`Finished Backup of VM ${guest.vmid} |Backup of VM ${guest.vmid} failed`);
  const readEnding = async (task: ListedTask): Promise<{ task: ListedTask; line?: string }> => {
    const log = await orWarn(context, "a backup job's outcome", readTaskLog(context, task.upid));
    return { task, line: log?.find((line) => ending.test(line)) };
  };
  // The logs are read a few at a time, since they are long and the newest is often enough.
  for (let at = 0; at < jobs.length; at += LOGS_AT_ONCE) {
    const latest = (await Promise.all(jobs.slice(at, at + LOGS_AT_ONCE).map(readEnding))).find(({ line }) => line);
    if (!latest?.line) continue;
    if (latest.line.includes('Finished Backup')) return [];
    return [
      {
        severity: 'warning',
        subject: label(guest),
        problem: 'its backup failed, and has not succeeded since',
        evidence: [`${formatDuration(latest.task.age ?? 0)} ago: ${latest.line}`],
        guests: [guest],
        fix: { tool: 'pve_logs', args: { handle: latest.task.upid } },
      },
    ];
  }
  return [];
}

export const tasks: Check = {
  name: 'tasks',
  async run(context, target) {
    const failures = await liveFailures(context, target);
    const types = [...new Set(failures.map(({ type }) => type))];
    const describe = async (alike: FailedTask[]): Promise<Draft[]> => {
      const [newest] = alike;
      if (!newest) return [];
      const [first = '', ...others] = alike.map(
        (task) =>
          `${alike.length > 1 ? `${subjectOf(task)}, ` : ''}${formatDuration(task.age ?? 0)} ago: ${task.error}`,
      );
      const guests = alike.flatMap(({ guest }) => guest ?? []);
      return [
        {
          severity: 'warning',
          subject: alike.length > 1 ? plural(alike.length, 'task') : subjectOf(newest),
          problem: `${newest.type} failed, and has not succeeded since`,
          evidence: [first, ...(await readCauses(context, newest)), ...others],
          guests: guests.length > 0 ? guests : undefined,
          fix: { tool: 'pve_logs', args: { handle: newest.upid } },
          without: (accepted) => describe(alike.filter(({ guest }) => !guest || !accepted.has(guest.vmid))),
        },
      ];
    };
    const found = await Promise.all(types.map((type) => describe(failures.filter((task) => task.type === type))));
    return [...found.flat(), ...(await failedInJob(context, target))];
  },
};
