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
    'Read or write one file in a running guest, as root. For folders or appending use pve_agent_exec. To write, give both action write and content: the file is replaced atomically, keeps its owner and mode, and has no undo. A long read returns next_offset to pass as offset. VMs need the QEMU guest agent; containers need node SSH enabled.',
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
    action: z.enum(['read', 'write']).optional().describe('Whether to read or write. Default: read.'),
    content: z.string().min(0).optional().describe('The whole file, up to 16 MiB.'),
    encoding: z
      .enum(ENCODINGS)
      .optional()
      .describe('Encoding of content. Default: utf8; binary files are read as base64.'),
    offset: z.int().min(0).optional().describe('Byte to read from.'),
  },
  operation: guestFile,
  view,
});
