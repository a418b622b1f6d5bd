import { createHash } from 'node:crypto';
import * as z from 'zod';
import type { Context } from '../cluster/context.ts';
import { type ImageContent, imageContent } from '../cluster/storage/images.ts';
import { readConnectedNode } from '../cluster/storage/upload-room.ts';
import { readTaskLog } from '../cluster/tasks.ts';
import { attempt, Failure } from '../core/errors.ts';
import { uploadRequest } from '../pve/api/images.ts';
import { type ContentRow, getStorageContent } from '../pve/api/storage-content.ts';
import { ApiFailure } from '../pve/errors.ts';
import type { ApiRequest, UploadFile } from '../pve/request.ts';
import type { Job } from './job.ts';
import { taskOfWrite, write } from './write.ts';

/** SHA-1 is a little faster, but vendors publish this one, and it also tells whether a stored file is the same. */
const ALGORITHM = 'sha256';
const REPORT_MS = 250;

/** Where a file goes. `filename` must be one that Proxmox keeps: ASCII letters, digits, `.`, `-` and `_`. */
export const uploadTarget = z.object({
  node: z.string(),
  storage: z.string(),
  content: imageContent,
  filename: z.string(),
  /** The storage takes names that differ only in case for the same, as CIFS does. */
  ignoresCase: z.boolean().optional(),
});

export type UploadTarget = z.infer<typeof uploadTarget>;

/** Bytes that can be read more than once. A piece is valid only until the next is asked for. */
export type Bytes = Pick<UploadFile, 'size' | 'open'>;

export function bytesInMemory(bytes: Uint8Array): Bytes {
  return { size: bytes.length, open: () => ReadableStream.from([bytes]) };
}

export function volidOf({
  storage,
  content,
  filename,
}: {
  storage: string;
  content: ImageContent;
  filename: string;
}): string {
  return `${storage}:${content}/${filename}`;
}

/** The request for a plan's step. It stands for the one that `uploadFile` sends, and cannot be sent itself. */
export function plannedUpload({ node, storage, content, filename }: UploadTarget): ApiRequest {
  const refuse = (): never => {
    throw new Error('a planned upload has no bytes');
  };
  return uploadRequest(node, storage, { content, filename }, { size: 0, open: refuse, requireNew: refuse });
}

/** The file among `rows` that an upload would overwrite. */
export function fileInTheWay(target: UploadTarget, rows: readonly ContentRow[]): ContentRow | undefined {
  const fold = (volid: string): string => (target.ignoresCase ? volid.toLowerCase() : volid);
  return rows.find(({ volid }) => fold(volid) === fold(volidOf(target)));
}

export async function findStored({ api }: Context, target: UploadTarget): Promise<ContentRow | undefined> {
  return fileInTheWay(target, await getStorageContent(api, target));
}

/** Reports how far a pass over the bytes is, and ends it if the job is cancelled or the server stops. */
function reporter(job: Job, doing: string, size: number): (done: number) => void {
  let due = 0;
  return (done) => {
    job.signal.throwIfAborted();
    if (job.clock.now() < due) return;
    due = job.clock.now() + REPORT_MS;
    job.stopIfCancelled();
    job.progress(doing, Math.floor((100 * done) / size));
  };
}

/** The SHA-256 of the bytes, in hex. */
export async function checksumOf(job: Job, bytes: Bytes, filename: string): Promise<string> {
  const hash = createHash(ALGORITHM);
  const report = reporter(job, `computing the checksum of ${filename}`, bytes.size);
  let done = 0;
  for await (const piece of bytes.open()) {
    hash.update(piece);
    done += piece.length;
    report(done);
  }
  return hash.digest('hex');
}

function taken(target: UploadTarget, how: string): Failure {
  return new Failure(
    'conflict',
    `${volidOf(target)} on ${target.node} ${how}, and a file is never overwritten. This one was not stored. Use that file, or give another filename.`,
  );
}

async function requireAbsent(job: Job, target: UploadTarget): Promise<void> {
  const found = await attempt(findStored(job, target));
  if (found instanceof Failure)
    throw new Failure(
      found.code,
      `${volidOf(target)} was not stored, since it is unknown whether that name is free: ${found.message}`,
    );
  if (found) throw taken(target, 'has appeared since the plan was made');
}

/** Says what a failed upload has left, since Proxmox copies straight to the final name. */
async function explained(job: Job, name: string, target: UploadTarget, failure: Failure): Promise<Failure> {
  if (!(failure instanceof ApiFailure)) return failure;
  const volid = volidOf(target);
  if (!taskOfWrite(job, name)) {
    const wasCut = failure.code === 'unreachable' && failure.delivery === 'unsent';
    const message = `the upload of ${volid} broke off: ${failure.message} Nothing was stored. Repeat the call; it starts from the first byte. Proxmox drops a transfer that stalls for 5 s, and a gateway may limit its size.`;
    return wasCut ? new Failure(failure.code, message) : failure;
  }
  if (failure.reason.startsWith('checksum mismatch'))
    return new Failure(
      'failed',
      `what arrived for ${volid} is not what was read before the transfer (${failure.reason}), so nothing was stored. The file changed, or was damaged on the way. Repeat the call.`,
    );
  const left = await attempt(findStored(job, target));
  const fate =
    left instanceof Failure
      ? `Whether a part of ${volid} is left could not be read; check with pve_list.`
      : left
        ? `${volid} is on ${target.node}, but may be INCOMPLETE. Delete it before you repeat the call.`
        : 'Nothing was stored.';
  return new Failure(failure.code, `${failure.message}\n${fate}`);
}

/**
 * Stores bytes under a name that must be free, with a checksum that Proxmox verifies. The plan needs `plannedUpload`,
 * and should call `checkUploadRoom`. `source` is called only if the bytes are still to be sent.
 */
export async function uploadFile(
  job: Job,
  name: string,
  target: UploadTarget,
  source: () => Promise<Bytes & { checksum?: string }> | Bytes,
): Promise<void> {
  const { node, storage, content, filename } = target;
  const volid = volidOf(target);
  const doing = `uploading ${volid}`;
  // The node is left out, since the storage may be shared.
  const key = `upload ${volid.toLowerCase()}`;
  let turn: { release(): void } | undefined;

  async function request(): Promise<ApiRequest> {
    turn ??= await job.exclusively(key);
    await requireAbsent(job, target);
    const bytes: Bytes & { checksum?: string } = await source();
    const checksum = bytes.checksum ?? (await checksumOf(job, bytes, filename));
    const report = reporter(job, doing, bytes.size);
    let hasBegun = false;
    return uploadRequest(
      node,
      storage,
      { content, filename, checksum, 'checksum-algorithm': ALGORITHM },
      {
        size: bytes.size,
        open: () => bytes.open(),
        onSent(sent) {
          // This wakes whoever waits for the job, which is too costly for every piece.
          if (!hasBegun) job.wrote();
          hasBegun = true;
          report(sent);
        },
        async requireNew() {
          // Unlike the turn, a claim outlasts a crash, after which Proxmox may still be copying that job's file.
          const rival = job.claim(`${key} ${node}`);
          if (rival) throw taken(target, `is being stored by job ${rival}`);
          await requireAbsent(job, target);
          job.stopIfCancelled();
        },
      },
    );
  }

  const receiver = taskOfWrite(job, name) ? undefined : await readConnectedNode(job);
  try {
    const outcome = await attempt(
      write(job, name, {
        request,
        doing,
        did: `uploaded ${volid} to ${node}`,
        at: { node: typeof receiver === 'string' ? receiver : node },
        types: ['imgcopy'],
        tookEffect: async () => (await findStored(job, target)) !== undefined,
        isItsTask: async (upid) =>
          (await readTaskLog(job, upid)).some(
            (line) => line.startsWith('target file: ') && line.endsWith(`/${filename}`),
          ),
      }),
    );
    if (outcome instanceof Failure) throw await explained(job, name, target, outcome);
  } finally {
    turn?.release();
  }
}
