import { flag, integer, required, text } from '../api/params.ts';
import { type Call, onGuest, type Privilege, type Route, route } from '../api/route.ts';
import { fail } from '../common/errors.ts';
import type { SimGuest } from '../model/guest.ts';
import { MIB } from '../model/property-string.ts';
import { hasParent, isDirectory, readFile } from '../os/files.ts';
import { AGENT_PATH, checkIntact, reachAgent, replaceable } from './agent.ts';

const MAX_READ_BYTES = 16 * MIB;
const MS_PER_MIB = 15_000 / 16;
const file = required(text());

function mayUse(privilege: string): Privilege {
  return { ...onGuest(`VM.GuestAgent.${privilege}`, 'VM.GuestAgent.Unrestricted'), anyOfIn8: ['VM.Monitor'] };
}

async function reachFile(call: Call<{ file: string }>): Promise<SimGuest> {
  const guest = await reachAgent(call);
  await checkIntact(call.cluster, guest, 'guest-file-open', call.params.file);
  return guest;
}

function cannotOpen(path: string, mode: string, why = 'No such file or directory'): never {
  return fail(`Agent error: failed to open file '${path}' (mode: '${mode}'): ${why}`);
}

/** Each MiB is encoded, and therefore padded, separately. */
function inChunks(bytes: Buffer): string {
  return Array.from({ length: Math.ceil(bytes.length / MIB) }, (_, index) =>
    bytes.subarray(index * MIB, (index + 1) * MIB).toString('base64'),
  ).join('');
}

const read = route({
  method: 'GET',
  path: `${AGENT_PATH}/file-read`,
  params: {
    file,
    offset: integer({ minimum: 0, since: 9 }),
    count: integer({ minimum: 1, maximum: MAX_READ_BYTES, since: 9 }),
    decode: flag({ since: 9 }),
  },
  permission: mayUse('FileRead'),
  async handle(call) {
    const { file: path, offset = 0, count = MAX_READ_BYTES, decode = true } = call.params;
    const guest = await reachFile(call);
    if (isDirectory(guest, path)) fail('Agent error: failed to read file: Is a directory');
    const bytes = (readFile(guest, path) ?? cannotOpen(path, 'r')).subarray(offset, offset + count);
    await call.cluster.sleep(Math.floor(bytes.length / MIB) * MS_PER_MIB);
    return {
      content: decode ? bytes.toString('latin1') : inChunks(bytes),
      'bytes-read': bytes.length,
      // The end of the file is noticed only when a read returns fewer bytes than requested.
      ...(bytes.length === count && { truncated: 1 }),
    };
  },
});

const write = route({
  method: 'POST',
  path: `${AGENT_PATH}/file-write`,
  params: { file, content: required(text({ maxLength: 61_440 })), encode: flag() },
  permission: mayUse('FileWrite'),
  async handle(call) {
    const { file: path, content, encode = true } = call.params;
    if (encode && /[^\0-\xff]/.test(content)) {
      fail('Wide character in subroutine entry at /usr/share/perl5/PVE/API2/Qemu/Agent.pm line 624.');
    }
    const guest = await reachFile(call);
    if (isDirectory(guest, path)) cannotOpen(path, 'wb', 'Is a directory');
    if (!hasParent(guest, path)) cannotOpen(path, 'wb');
    // Opening empties the file, so a write that fails has already lost the old content.
    guest.files.set(path, Buffer.alloc(0));
    if (guest.filesystemUse >= 1) fail('Agent error: failed to write to file: No space left on device');
    guest.files.set(path, Buffer.from(content, encode ? 'latin1' : 'base64'));
  },
});

export const agentFileRoutes: Route[] = [read, write].map(replaceable);
