import * as z from 'zod';
import { SLOW_READ_MS, watchingNodes } from '../../../cluster/node-watch.ts';
import { readTaskLog } from '../../../cluster/tasks.ts';
import { Failure } from '../../../core/errors.ts';
import { stripTerminalEscapes } from '../../../core/text.ts';
import { parseUpid } from '../../../pve/upid.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { clusterOfJob, jobsOf } from '../../../toolkit/jobs.ts';
import { identifier, momentOf } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { jobLog } from './job-log.ts';
import { LOG_SOURCES, readLog } from './logs.ts';
import { PRIVILEGES } from './privileges.ts';
import { view } from './view.ts';

const DEFAULT_LIMIT = 50;
/** Longer lines continue on the next, so that paging reaches all of them. */
const LINE_PIECE = /.{1,2000}/gsu;

export const logsTool = defineReading({
  name: 'pve_logs',
  title: 'Read a task, node or cluster log',
  description:
    "Read the end of a task, system, firewall or cluster log. For a task's outcome use pve_wait; to find its UPID use pve_list. System and firewall logs need `node`, and `service` narrows the system log. `handle` reads a task's log or a command's saved output, and excludes `source`, `service` and `since`. A call scans 2,000 lines (50,000 with `since` or `grep`), and warns if there are more.",
  returns: '`lines` are oldest first.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.nodeLog, PRIVILEGES.clusterLog)}, or ${inWords(PRIVILEGES.main)} for others' tasks.`,
  parameters: {
    handle: z.string().trim().optional().describe("A call's handle or change id, or a task's UPID."),
    node: identifier('Node name.'),
    source: z.enum(LOG_SOURCES).optional().describe('Default: system if `node` is given, else cluster.'),
    service: z
      .string()
      .trim()
      .refine((unit) => /^\w[\w@.:*-]{0,127}$/.test(unit), 'must be the name of a systemd unit, such as pveproxy')
      .optional()
      .describe('A systemd unit, such as pveproxy.'),
    since: z.string().optional().describe('Age such as 2h, or ISO time.'),
    grep: z.string().optional().describe('Case-insensitive plain text.'),
    limit: z.int().min(1).optional().describe(`Most lines. Default: ${DEFAULT_LIMIT}.`),
    offset: z.int().min(0).optional().describe('Newest lines to skip.'),
  },
  everywhere: {
    without: "The cluster to read. It is required, except with a call's handle.",
    choose: ({ handle }, calls) => clusterOfJob(calls, handle),
  },
  async read({ handle, node, source, service, since, grep = '', limit = DEFAULT_LIMIT, offset = 0 }, call) {
    if (handle && (source ?? service ?? since))
      throw new Failure('invalid_input', 'handle names one log by itself. Omit source, service and since, or handle.');
    const context = watchingNodes(call, SLOW_READ_MS);
    const ofJob = handle !== undefined && handle !== '' && !parseUpid(handle);
    const read = async (): Promise<string[]> => {
      if (ofJob) return jobLog(jobsOf(call).open(handle, call));
      if (handle) return readTaskLog(context, handle);
      return readLog(context, {
        source: source ?? (node || service ? 'system' : 'cluster'),
        node,
        service,
        since: since === undefined ? undefined : momentOf(call, since),
        searching: grep !== '',
      });
    };
    const log = await read();
    const wanted = grep.toLowerCase();
    const all = log
      .flatMap((line) => stripTerminalEscapes(line).split('\n'))
      .filter((line) => line.toLowerCase().includes(wanted))
      .flatMap((line) => line.match(LINE_PIECE) ?? '');
    const end = Math.max(0, all.length - offset);
    const lines = all.slice(Math.max(0, end - limit), end);
    const fields = { lines, total: all.length, offset, next_offset: end > limit ? offset + limit : undefined };
    // A job's lines were redacted when they were stored, and its commands' output must stay exact.
    return ofJob ? { result: { status: 'done', ...fields }, view: { ...view, verbatim: ['lines'] } } : { fields };
  },
  view,
});
