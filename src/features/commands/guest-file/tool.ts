import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { oneGuest } from '../../../toolkit/parameters.ts';
import { guestFile } from './guest-file.ts';
import { PRIVILEGES } from './privileges.ts';
import { ENCODINGS } from './read.ts';
import { WINDOWS_PATH } from './steps.ts';
import { view } from './view.ts';

const MAX_PATH_BYTES = 4096;

export const guestFileTool = defineChange({
  name: 'pve_guest_file',
  title: 'Read or write a file in a guest',
  description:
    'Read or write one file in a running guest, as root. For folders or appending use pve_agent_exec. Writing needs both `action=write` and `content`. It replaces the file atomically, follows symlinks, and has no undo. Owner and mode are kept (new files: root, 644). To continue a long read, pass `next_offset` as `offset`. VMs need the QEMU guest agent; containers need PVE_SSH_ENABLED on this server.',
  returns: 'A page has up to 20,000 characters. Binary `content` is base64, with a readable form in `content_text`.',
  privileges: PRIVILEGES,
  effects: ['exec'],
  consequences: ['replaces'],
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
      .describe('Absolute path; its folder must exist.'),
    action: z.enum(['read', 'write']).optional().describe('Default: read.'),
    content: z.string().min(0).optional().describe('The whole file, up to 16 MiB.'),
    encoding: z.enum(ENCODINGS).optional().describe('Of `content`, read or written. Default: utf8.'),
    offset: z.int().min(0).optional().describe('Byte to read from.'),
  },
  operation: guestFile,
  view,
});
