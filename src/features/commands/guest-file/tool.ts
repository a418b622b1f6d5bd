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
    'Read or write a file in a running guest, exactly, as root. A write replaces it whole or not at all, keeping owner and mode; no undo. VMs need the guest agent, containers node SSH. For folders use pve_agent_exec.',
  privileges: PRIVILEGES,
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
