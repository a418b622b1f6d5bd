import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { guestSummary, summaryOf } from '../../../cluster/guest.ts';
import { findGuest } from '../../../cluster/guests/find-guest.ts';
import { holdsAll, requirePrivileges } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import { plural } from '../../../core/text.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { checkEntry, entryRequest } from '../agent-exec/index.ts';
import { PRIVILEGES } from './privileges.ts';
import { ENCODINGS, type Encoding, encodePage, fileReadRequest, readPage, readPageByApi, readStep } from './read.ts';
import { fileLabel, type GuestFile, type Step, stepCommand, WINDOWS_PATH } from './steps.ts';
import { MAX_FILE_BYTES, writeFile } from './write.ts';

export interface FileInput {
  vmid: string;
  path: string;
  action?: 'read' | 'write';
  content?: string;
  encoding?: Encoding;
  offset?: number;
}

export const fileFields = guestSummary.extend({
  path: z.string(),
  size: z.int().optional(),
  content: z.string().optional(),
  encoding: z.enum(ENCODINGS).optional(),
  content_text: z.string().optional(),
  offset: z.int().optional(),
  next_offset: z.int().optional(),
});

type FileFields = z.infer<typeof fileFields>;

const work = z.object({
  file: z.object({ guest: guestSummary, path: z.string(), windows: z.boolean() }),
  byApi: z.boolean(),
  /** Present for a write. */
  size: z.int().optional(),
});

function invalid(why: string): Failure {
  return new Failure('invalid_input', why);
}

function decode(content: string, encoding: Encoding): Buffer {
  const given = encoding === 'base64' ? content.replace(/\s+/g, '').replace(/={1,2}$/, '') : content;
  // Node would skip or replace what it cannot decode.
  if (encoding === 'base64' && (/[^A-Za-z0-9+/]/.test(given) || given.length % 4 === 1))
    throw invalid('content is not base64. For text, leave encoding out.');
  return Buffer.from(given, encoding);
}

/** The bytes to write, or nothing for a read. */
function contentOf({ action, content, encoding = 'utf8', offset }: FileInput): Buffer | undefined {
  if (action !== 'write') {
    if (content) throw invalid('content is for writing. Add action write, or leave content out.');
    return undefined;
  }
  if (content === undefined) throw invalid('a write needs content; "" makes the file empty.');
  if (offset) throw invalid('offset is for reading: a write replaces the whole file. To append, use pve_agent_exec.');
  const bytes = decode(content, encoding);
  if (bytes.length <= MAX_FILE_BYTES) return bytes;
  throw invalid(
    `content is ${bytes.length} bytes, of at most ${MAX_FILE_BYTES} (16 MiB). Have the guest download it, with pve_agent_exec.`,
  );
}

/** Whether the login must use the API's `file-read`, because it may not run commands. */
async function needsApiRead(context: Context, { guest, path }: GuestFile, reading: boolean): Promise<boolean> {
  const aclPath = `/vms/${guest.vmid}`;
  if (await holdsAll(context, aclPath, PRIVILEGES.main.guest)) return false;
  const apiWouldDo = reading && !/[^\x00-\x7f]/.test(path);
  const why = reading ? '' : 'a write that cannot leave half a file takes a command in the guest, and ';
  await requirePrivileges(context, [aclPath], (apiWouldDo ? PRIVILEGES.read : PRIVILEGES.main).guest, why);
  return apiWouldDo;
}

export const guestFile: Operation<FileInput, z.infer<typeof work>, FileFields> = {
  work,

  async plan(input, context) {
    const { path, offset = 0 } = input;
    const content = contentOf(input);
    const { guest } = await findGuest(context, input.vmid);
    await context.api.checkGuests([guest.vmid]);
    const file = { guest: summaryOf(guest), path, ...(await checkEntry(context, guest)) };
    const byApi = guest.type === 'vm' && (await needsApiRead(context, file, !content));
    const step: Step = content ? { action: 'commit', args: [] } : readStep(offset);
    const windows = WINDOWS_PATH.test(path);
    const request = byApi ? fileReadRequest(file) : entryRequest(guest, stepCommand(path, step, windows), windows);
    const action = content
      ? `replace or create ${fileLabel(file)} with ${plural(content.length, 'byte')}`
      : `read ${fileLabel(file)}`;
    return { work: { file, byApi, size: content?.length }, steps: [{ vmid: guest.vmid, action, request }] };
  },

  async apply({ file, byApi, size }, job) {
    const known = { ...file.guest, path: file.path };
    if (size !== undefined) {
      await writeFile(job, file, () => decode(job.input().content ?? '', job.input().encoding ?? 'utf8'));
      return { ...known, size };
    }
    const { offset = 0, encoding } = job.input();
    const page = await (byApi ? readPageByApi : readPage)(job, file, offset);
    return { ...known, size: page.size, offset, ...encodePage(page, offset, encoding) };
  },
};
