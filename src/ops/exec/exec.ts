import * as z from 'zod';
import { Failure } from '../../core/errors.ts';
import { clip, quote } from '../../core/text.ts';
import { agentEnabled } from '../../pve/guest-config.ts';
import { eachGuest, type ManyInput } from '../each-guest.ts';
import { guestSummary, label, readConfig } from '../guest.ts';
import { refuseTemplate } from '../power.ts';
import { type Command, execRequest, runThroughAgent } from './agent-command.ts';
import { KEPT_BYTES } from './launcher.ts';
import type { SavedOutput } from './output.ts';

export const MAX_STDIN_BYTES = 65_536;
/** No result has room for more. The job keeps the rest. */
const SHOWN_CHARACTERS = 20_000;

export interface ExecInput extends ManyInput {
  command: string[];
  input_data?: string;
}

export const execFields = guestSummary.extend({
  exit_code: z.int().optional(),
  signal: z.int().optional(),
  stdout: z.string(),
  stderr: z.string(),
  stdout_encoding: z.enum(['base64']).optional(),
  stderr_encoding: z.enum(['base64']).optional(),
  truncated: z.boolean(),
});

export type ExecFields = z.infer<typeof execFields>;

function commandOf({ command, input_data }: ExecInput): Command {
  return { argv: command, stdin: input_data };
}

function shown({
  exitCode,
  signal,
  stdout,
  stderr,
}: SavedOutput): Omit<ExecFields, keyof z.infer<typeof guestSummary>> {
  const [out, err] = [clip(stdout.text, SHOWN_CHARACTERS), clip(stderr.text, SHOWN_CHARACTERS)];
  return {
    exit_code: exitCode,
    signal,
    stdout: out,
    stderr: err,
    stdout_encoding: stdout.binary ? 'base64' : undefined,
    stderr_encoding: stderr.binary ? 'base64' : undefined,
    truncated: out !== stdout.text || err !== stderr.text,
  };
}

export const exec = eachGuest<ExecInput, { windows: boolean }, ExecFields>({
  work: z.object({ windows: z.boolean() }),

  async plan({ guest }, input, context) {
    refuseTemplate(guest);
    if (guest.type === 'container') {
      throw new Failure(
        'invalid_input',
        `${label(guest)} is a container. Proxmox has no API to run commands in one, and this version has no node SSH. Use pct exec ${guest.vmid} on ${guest.node}.`,
      );
    }
    const config = await readConfig(context, guest);
    if (!agentEnabled(config)) {
      throw new Failure(
        'failed',
        `the guest agent is not enabled for ${label(guest)}. Set agent=1 in its config, shut it down and start it, and have qemu-guest-agent installed inside.`,
      );
    }
    if (guest.state !== 'running') {
      throw new Failure(
        'conflict',
        `${label(guest)} is ${guest.state}, so the command did not run. Start it with pve_power.`,
      );
    }
    const windows = String(config.ostype).startsWith('w');
    const request = execRequest(guest, commandOf(input), windows);
    return {
      work: { windows },
      steps: [{ vmid: guest.vmid, action: `run ${quote(input.command)} in ${label(guest)}`, request }],
    };
  },

  async apply(guest, { windows }, job) {
    const output = await runThroughAgent(job, guest, windows, () => commandOf(job.input()));
    if (output.stdout.cut || output.stderr.cut) {
      job.warn(
        `only the first and last ${KEPT_BYTES / 1024} KiB of a stream leave the guest. For all of it, redirect the output to a file.`,
      );
    }
    if (output.exitCode === 127)
      job.warn(
        'exit code 127 means that a program was not found. command is an argv; for a shell line use ["sh","-c","…"].',
      );
    return { ...guest, ...shown(output) };
  },

  tripsStop: ({ exit_code }) => exit_code !== 0,
});
