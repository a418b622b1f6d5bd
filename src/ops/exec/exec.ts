import * as z from 'zod';
import { quote } from '../../core/text.ts';
import { eachGuest, type ManyInput } from '../each-guest.ts';
import { type GuestSummary, guestSummary, label } from '../guest.ts';
import type { Job } from '../jobs/job.ts';
import { type Command, runThroughAgent } from './agent-command.ts';
import { checkEntry, entryRequest } from './entry.ts';
import { outputFields, type SavedOutput, showOutput, stdinOf } from './output.ts';
import { containerRequest, runOverSsh } from './ssh-command.ts';

export const MAX_STDIN_BYTES = 65_536;

export interface ExecInput extends ManyInput {
  command: string[];
  input_data?: string;
}

export const execFields = guestSummary.extend(outputFields.shape);

export type ExecFields = z.infer<typeof execFields>;

function commandOf({ command, input_data }: ExecInput): Command {
  return { argv: command, stdin: stdinOf(input_data) };
}

/** Runs a command in a guest of either type, never more than once. `command` is asked for only if it must be sent. */
export function runInGuest(
  job: Job,
  guest: GuestSummary,
  windows: boolean,
  command: () => Command,
): Promise<SavedOutput> {
  if (guest.type === 'vm') return runThroughAgent(job, guest, windows, command);
  const target = { node: guest.node, container: guest.vmid };
  return runOverSsh(job, target, `in ${label(guest)}`, () => containerRequest(guest, command()));
}

export const exec = eachGuest<ExecInput, { windows: boolean }, ExecFields>({
  work: z.object({ windows: z.boolean() }),

  async plan({ guest }, input, context) {
    const { windows } = await checkEntry(context, guest);
    const request = entryRequest(guest, commandOf(input), windows);
    return {
      work: { windows },
      steps: [{ vmid: guest.vmid, action: `run ${quote(input.command)} in ${label(guest)}`, request }],
    };
  },

  async apply(guest, { windows }, job) {
    const output = await runInGuest(job, guest, windows, () => commandOf(job.input()));
    if (output.exitCode === 127)
      job.warn(
        'exit code 127 means that a program was not found. command is an argv; for a shell line use ["sh","-c","…"].',
      );
    return { ...guest, ...showOutput(job, output) };
  },

  tripsStop: ({ exit_code }) => exit_code !== 0,
});
