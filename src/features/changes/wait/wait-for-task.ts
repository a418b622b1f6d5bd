import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { judgeTask, taskExit } from '../../../cluster/tasks.ts';
import { readBy } from '../../../jobs/change.ts';
import type { Result } from '../../../jobs/operation.ts';
import type { Waiter } from '../../../jobs/waiting.ts';
import { parseUpid } from '../../../pve/upid.ts';

export const taskFields = z.object({ task: z.string(), node: z.string(), exit_status: z.string() });

/** Waits for any task, ours or not. Only its exit status is checked, not what it was meant to achieve. */
export async function waitForTask(waiter: Waiter, upid: string): Promise<Result> {
  const { type = '', id = '', node = '' } = parseUpid(upid) ?? {};
  const task = `${type} ${id}`.trim();
  let progress = `task ${task}`;
  const report = (doing: string, percent?: number): void => {
    if (percent !== undefined) progress = `${doing}: ${Math.round(percent)}%`;
    waiter.progress(doing, percent);
  };
  const forMs = waiter.deadline - waiter.clock.now();
  const follow = (context: Context): Promise<string | undefined> =>
    taskExit({ ...context, progress: report }, upid, progress, { forMs, outageMs: Math.min(forMs, 10_000) });
  // The last poll can hang beyond the deadline.
  const exit = await (waiter.answerBy === undefined ? follow(waiter) : readBy(waiter, waiter.answerBy, follow));
  if (exit === undefined) return { status: 'running', handle: upid, progress };
  await judgeTask(waiter, upid, `task ${task}`, exit);
  return { status: 'done', task, node, exit_status: exit };
}
