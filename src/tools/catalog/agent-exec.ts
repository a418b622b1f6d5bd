import * as z from 'zod';
import { clip, quote } from '../../core/text.ts';
import { exec, execFields, MAX_STDIN_BYTES } from '../../ops/exec/exec.ts';
import { defineChange } from '../definition.ts';
import { fenced, guestLine } from '../format.ts';
import { manyView } from '../many-view.ts';
import { fanOut, manyGuests } from '../parameters.ts';
import { defineView } from '../view.ts';

function showArgvForm({ input }: { input?: unknown }): string {
  const line = typeof input === 'string' && input.length < 100 ? input : 'ls -l | head';
  const words = /^[\w\s./=:,@+-]+$/.test(line) ? `${quote(line.trim().split(/\s+/))}, or for a shell line ` : '';
  return `is an argv array, not a command line. Write ${words}${quote(['sh', '-c', line])}`;
}

const view = defineView(execFields, {
  text(result) {
    const ending = result.signal === undefined ? `exit_code ${result.exit_code}` : `killed by signal ${result.signal}`;
    const streams = (['stdout', 'stderr'] as const)
      .filter((name) => result[name])
      .map((name) => `${name}${result[`${name}_encoding`] ? ' (binary, as base64)' : ''}:\n${fenced(result[name])}`);
    return [
      `${guestLine(result)}: ${ending}${streams.length === 0 ? ', no output' : result.truncated ? ', truncated' : ''}`,
      ...streams,
    ].join('\n');
  },
  shrink(result, room) {
    const [stdout, stderr] = [clip(result.stdout, room), clip(result.stderr, room)];
    const truncated = result.truncated || stdout !== result.stdout || stderr !== result.stderr;
    const note = truncated
      ? `output was cut in the middle. pve_logs with handle ${result.change} pages and searches it.`
      : undefined;
    return { kept: { ...result, stdout, stderr, truncated }, note };
  },
});

export const agentExecTool = defineChange({
  name: 'pve_agent_exec',
  title: 'Run a command in guests',
  description:
    'Run a command as root (Windows: SYSTEM) in running VMs; returns exit_code, stdout and stderr. Needs the QEMU guest agent, awaited during boot. Use pve_guest for addresses and OS. Can change anything in the guest; never retried, and not killed by timeout. Needs VM.GuestAgent.Unrestricted (PVE 8: VM.Monitor).',
  effects: ['exec'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    command: z
      .array(
        z
          .string()
          .refine((argument) => !argument.includes('\0'), 'cannot hold a NUL character; pass such data as input_data'),
        { error: showArgvForm },
      )
      .refine(([program]) => program && !program.startsWith('-'), 'must begin with the name or path of a program')
      .describe('argv, not expanded; for a shell line ["sh","-c","…"]'),
    input_data: z
      .string()
      .refine(
        (text) => Buffer.byteLength(text) <= MAX_STDIN_BYTES,
        `is over Proxmox's limit of ${MAX_STDIN_BYTES} bytes. Send it in parts, appending to a file`,
      )
      .optional()
      .describe('stdin, up to 64 KiB'),
    ...fanOut,
  },
  operation: exec,
  view: manyView(view),
});
