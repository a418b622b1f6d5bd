import * as z from 'zod';
import { plural, quote } from '../../../core/text.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { fenced, guestLine } from '../../../toolkit/format.ts';
import { oneGuest } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { fileFields, guestFile } from './guest-file.ts';
import { ENCODINGS } from './read.ts';
import { WINDOWS_PATH } from './steps.ts';

const MAX_PATH_BYTES = 4096;

const view = defineView(fileFields, {
  verbatim: ['content'],
  text(result) {
    const { path, size, content, encoding, offset = 0, next_offset } = result;
    const file = `${quote(path)}, ${size === undefined ? 'size unknown' : plural(size, 'byte')}`;
    if (content === undefined) return `${guestLine(result)}: wrote ${file}`;
    const facts = [
      file,
      offset > 0 && `from offset ${offset}`,
      content === '' && 'nothing to read',
      content && encoding === 'base64' && 'as base64',
      content && encoding === 'utf8' && !content.endsWith('\n') && 'no final newline',
      next_offset !== undefined && `for more, offset ${next_offset}`,
    ];
    return `${guestLine(result)}: ${facts.filter(Boolean).join(', ')}${content && `\n${fenced(content)}`}`;
  },
  shrink(result, room) {
    const { content = '', encoding, offset = 0 } = result;
    // Whole groups of base64, and whole characters.
    const kept = content.slice(0, 4 * Math.ceil(room / 4)).replace(/[\ud800-\udbff]$/, '');
    if (kept === content) return { kept: result };
    return { kept: { ...result, content: kept, next_offset: offset + Buffer.byteLength(kept, encoding) } };
  },
});

export const guestFileTool = defineChange({
  name: 'pve_guest_file',
  title: 'Read or write a file in a guest',
  description:
    'Read or write a file in a running guest, exactly, as root. A write replaces it whole or not at all, keeping owner and mode; no undo. VMs need the guest agent, containers node SSH. For folders use pve_agent_exec. Needs VM.GuestAgent.Unrestricted (PVE 8: VM.Monitor).',
  effects: ['exec'],
  destructive: true,
  idempotent: true,
  confirms: false,
  parameters: {
    vmid: oneGuest,
    path: z
      .string()
      .refine(
        (path) => path.startsWith('/') || WINDOWS_PATH.test(path),
        'must be absolute, such as /etc/motd or C:\\Temp\\a.txt',
      )
      .refine(
        (path) => !path.includes('\0') && Buffer.byteLength(path) <= MAX_PATH_BYTES,
        `must be without NUL, and of at most ${MAX_PATH_BYTES} bytes`,
      )
      .describe('Absolute'),
    action: z.enum(['read', 'write']).optional().describe('Default: read'),
    content: z.string().min(0).optional().describe('To write, up to 16 MiB'),
    encoding: z.enum(ENCODINGS).optional().describe('Of content (utf8; binary reads as base64)'),
    offset: z.int().min(0).optional().describe('Byte to read from, such as next_offset'),
  },
  operation: guestFile,
  view,
});
