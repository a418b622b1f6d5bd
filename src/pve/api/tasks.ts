import * as z from 'zod';
import { type ApiRequest, type Params, path } from '../request.ts';
import { parseUpid } from '../upid.ts';
import { figure, lenient, maybe, numeric, text } from '../values.ts';
import { logLine } from './logs.ts';
import type { Reader } from './reader.ts';

const taskRows = z.array(
  z
    .object({
      upid: text,
      type: lenient(text),
      starttime: figure,
      endtime: maybe(numeric),
      status: maybe(text),
      id: lenient(text),
    })
    // Proxmox itself derives the type and the start time from the UPID.
    .transform((row) =>
      Object.assign(row, {
        type: row.type ?? parseUpid(row.upid)?.type ?? '',
        starttime: row.starttime ?? parseUpid(row.upid)?.started ?? 0,
      }),
    ),
);

const status = z.object({ status: text, exitstatus: maybe(text) });

// Proxmox VE 8 answers a missing log with a bare row.
const logLines = z.union([z.array(logLine), logLine.transform((line) => [line])]);

export type TaskRow = z.infer<typeof taskRows>[number];

export function getTasks(
  api: Reader,
  node: string,
  params: Params & { limit: number },
  withinMs?: number,
): Promise<TaskRow[]> {
  return api.get(path`/nodes/${node}/tasks`, taskRows, params, withinMs);
}

export function getTaskStatus(api: Reader, node: string, upid: string): Promise<z.infer<typeof status>> {
  return api.get(path`/nodes/${node}/tasks/${upid}/status`, status);
}

export function getTaskLog(
  api: Reader,
  node: string,
  upid: string,
  params: { start?: number; limit: number },
): Promise<string[]> {
  return api.get(path`/nodes/${node}/tasks/${upid}/log`, logLines, params);
}

export function stopTaskRequest(node: string, upid: string): ApiRequest {
  return { method: 'DELETE', path: path`/nodes/${node}/tasks/${upid}` };
}
