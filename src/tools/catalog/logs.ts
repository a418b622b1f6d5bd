import * as z from 'zod';
import { jobLog } from '../../ops/jobs/job-log.ts';
import { readTaskLog } from '../../ops/tasks.ts';
import { parseUpid } from '../../pve/upid.ts';
import { defineReading } from '../definition.ts';
import { fenced } from '../format.ts';
import { defineView } from '../view.ts';

const DEFAULT_LIMIT = 50;
/** Longer lines continue on the next, so that paging reaches all of them. */
const LINE_PIECE = /.{1,2000}/gsu;

const view = defineView(
  z.object({ lines: z.array(z.string()), total: z.int(), offset: z.int(), next_offset: z.int().optional() }),
  {
    text({ lines, total, offset, next_offset }) {
      if (lines.length === 0) return `no lines; total ${total}`;
      const older = next_offset === undefined ? '' : `; for older ones, offset ${next_offset}`;
      return `${fenced(`${lines.join('\n')}\n`)}\nlines ${total - offset - lines.length + 1}-${total - offset} of ${total}${older}`;
    },
    shrink: (result, room) => ({
      kept:
        room >= result.lines.length
          ? result
          : { ...result, lines: result.lines.slice(-room), next_offset: result.offset + room },
    }),
  },
);

export const logsTool = defineReading({
  name: 'pve_logs',
  title: 'Read a log',
  description:
    "Newest lines of a task's log, a job's steps or a command's saved output. For the outcome use pve_wait. Others' tasks need Sys.Audit.",
  parameters: {
    handle: z.string().trim().describe('Handle, change id or UPID'),
    grep: z.string().optional().describe('Only lines with this text, any case'),
    limit: z.int().min(1).optional().describe(`Lines (${DEFAULT_LIMIT})`),
    offset: z.int().min(0).optional().describe('Newest lines to skip'),
  },
  async read({ handle, grep = '', limit = DEFAULT_LIMIT, offset = 0 }, call) {
    const log = parseUpid(handle) ? await readTaskLog(call, handle) : jobLog(call.jobs.open(handle, call));
    const wanted = grep.toLowerCase();
    const all = log
      .filter((line) => line.toLowerCase().includes(wanted))
      .flatMap((line) => line.match(LINE_PIECE) ?? '');
    const end = Math.max(0, all.length - offset);
    const lines = all.slice(Math.max(0, end - limit), end);
    return { fields: { lines, total: all.length, offset, next_offset: end > limit ? offset + limit : undefined } };
  },
  view,
});
