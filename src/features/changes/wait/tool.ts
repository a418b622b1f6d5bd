import * as z from 'zod';
import { Failure } from '../../../core/errors.ts';
import { parseUpid } from '../../../pve/upid.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { clusterOfJob, jobsOf } from '../../../toolkit/jobs.ts';
import { timeout, waiterFor } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { defineView } from '../../../toolkit/view.ts';
import { PRIVILEGES } from './privileges.ts';
import { taskFields, waitForTask } from './wait-for-task.ts';

const view = defineView(taskFields, {
  blocks: ({ task, node, exit_status }) => [`task ${task} on ${node} ended ${exit_status}`],
});

export const waitTool = defineReading({
  name: 'pve_wait',
  title: 'Wait for work',
  description:
    "Wait for a running call or any Proxmox task; returns what the call would have. Changes nothing, safe to repeat. For a task's log use pve_logs.",
  privileges: PRIVILEGES,
  needs: `Others' tasks need ${inWords(PRIVILEGES.othersTask)}.`,
  givesOutcome: true,
  parameters: { handle: z.string().trim().describe('From a running result, or a UPID'), timeout },
  everywhere: { without: 'Needed for a UPID', choose: ({ handle }, calls) => clusterOfJob(calls, handle) },
  async read({ handle, timeout }, call) {
    const waiter = waiterFor(call, timeout, false);
    if (parseUpid(handle)) return { view, result: await waitForTask(waiter, handle) };
    const record = jobsOf(call).open(handle, call);
    const tool = await call.changingTool(record.header.tool);
    if (!tool?.operation)
      throw new Failure(
        'failed',
        `job ${handle} is a call of ${record.header.tool}, which this version lacks. Use a newer pve-mcp.`,
      );
    return { view: tool.view, result: await jobsOf(call).observe(record, tool.operation(call), waiter) };
  },
  view,
});
