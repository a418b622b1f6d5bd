import { createHash } from 'node:crypto';
import type { ProgramResult, SimGuest } from '../model/guest.ts';
import { hasParent, isDirectory, readFile } from './files.ts';

export const FILE_STEPS = 'pve-mcp-file';

/** Emulates pve-mcp's file script, which is recognized by its arguments, `ACTION PATH …`. Its text is ignored. */
export function fileStep(guest: SimGuest, args: string[], stdin: Buffer): ProgramResult | undefined {
  const [action, path = '', first = '', second = ''] = args;
  const { files } = guest;
  if (isDirectory(guest, path)) return { exitCode: 65 };
  if (action === 'read') {
    const bytes = readFile(guest, path);
    if (!bytes) return { exitCode: 66 };
    const page = bytes.subarray(Number(first), Number(first) + Number(second));
    return { stdout: Buffer.concat([Buffer.from(`${bytes.length}\n`), page]) };
  }
  if (!hasParent(guest, path)) return { exitCode: 66 };
  const draftPath = path.replace(/[^/\\]*$/, `.pve-mcp-${first}`);
  const draft = files.get(draftPath);
  if (action === 'put') {
    const [before, offset] = [draft ?? Buffer.alloc(0), Number(second)];
    files.set(draftPath, before);
    if (guest.filesystemUse >= 1) return { stderr: 'No space left on device\n', exitCode: 1 };
    files.set(
      draftPath,
      Buffer.concat([Buffer.concat([before], offset), stdin, before.subarray(offset + stdin.length)]),
    );
    return {};
  }
  if (action === 'commit') {
    const bytes = draft ?? files.get(path);
    if (!bytes || createHash('sha256').update(bytes).digest('hex') !== stdin.toString().trim())
      return { stderr: 'the draft does not have the SHA-256 of the content\n', exitCode: 1 };
    files.set(path, bytes);
  } else if (action !== 'discard') return undefined;
  files.delete(draftPath);
  return {};
}
