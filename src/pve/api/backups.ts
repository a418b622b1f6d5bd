import * as z from 'zod';
import { type ApiRequest, type Params, path } from '../request.ts';
import { figure, flag, lenient, maybe, text } from '../values.ts';
import type { Reader } from './reader.ts';

const jobRows = z.array(
  z.object({
    id: text,
    enabled: maybe(flag),
    schedule: lenient(text),
    'next-run': figure,
    storage: maybe(text),
    node: maybe(text),
    mode: lenient(text),
    vmid: maybe(text),
    pool: maybe(text),
    all: maybe(flag),
    exclude: maybe(text),
    comment: lenient(text),
    'prune-backups': lenient(z.union([text, z.record(z.string(), text)])),
  }),
);

export type ListedBackupJob = z.infer<typeof jobRows>[number];

export function getBackupJobs(api: Reader): Promise<ListedBackupJob[]> {
  return api.get('/cluster/backup', jobRows);
}

export function updateBackupJobRequest(id: string, params?: Params): ApiRequest {
  return { method: 'PUT', path: path`/cluster/backup/${id}`, params };
}

export function vzdumpRequest(node: string, params: Params & { vmid: string }): ApiRequest {
  return { method: 'POST', path: path`/nodes/${node}/vzdump`, params };
}

/**
 * Downloads a file from a Backup Server backup, or a folder as a zip. `filepath` is in base64, as `file-restore/list`
 * gives it.
 */
export function backupFileRequest(
  node: string,
  storage: string,
  params: { volume: string; filepath: string },
  receive: NonNullable<ApiRequest['receive']>,
): ApiRequest {
  return { method: 'GET', path: path`/nodes/${node}/storage/${storage}/file-restore/download`, params, receive };
}
