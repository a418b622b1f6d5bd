import * as z from 'zod';
import { type GuestSummary, guestSummary, label } from '../../../cluster/guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import { outputFields, type SavedOutput, showOutput, stdinOf } from '../../../jobs/command-output.ts';
import { eachGuest, type ManyInput } from '../../../jobs/guests/each-guest.ts';
import type { Job } from '../../../jobs/job.ts';
import { planSnapshot, takeSnapshot } from '../../guests/snapshot/index.ts';
import { type Command, runThroughAgent } from './agent-command.ts';
import { checkEntry, entryRequest } from './entry.ts';
import { containerRequest, runOverSsh } from './ssh-command.ts';

export const MAX_STDIN_BYTES = 65_536;

export interface ExecInput extends ManyInput {
  command: string[];
  input_data?: string;
  snapshot?: boolean;
}

export const execFields = guestSummary.extend({ ...outputFields.shape, snapshot: z.string().optional() });

type ExecFields = z.infer<typeof execFields>;

function commandOf({ command, input_data }: ExecInput): Command {
  return { argv: command, stdin: stdinOf(input_data) };
}

/** Runs a command in a VM or container at most once. `command` is called only if it must be sent. */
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

/** The snapshot is named after the change, so that one rollback with the same selector covers all its guests. */
async function takeSafetySnapshot(job: Job, guest: GuestSummary): Promise<string> {
  const name = `before-${job.id}`;
  // `pve_undo` must not delete the snapshot, which is the only way to revert the command.
  const undoable = (key: string): void =>
    job.undoable(key, { cannot: `to return ${label(guest)} to before it, roll back to ${name} with pve_snapshot` });
  const failure = await attempt(
    takeSnapshot({ ...job, undoable }, guest, { name }, () => 'Before a command run by pve-mcp'),
  );
  if (failure)
    throw new Failure(failure.code, `the command did not run, since its snapshot failed: ${failure.message}`);
  return name;
}

const execWork = z.object({ windows: z.boolean(), snapshot: z.boolean() });

export const exec = eachGuest<ExecInput, z.infer<typeof execWork>, ExecFields>({
  work: execWork,

  async plan({ guest }, input, context) {
    const { windows } = await checkEntry(context, guest);
    const request = entryRequest(guest, commandOf(input), windows);
    const { snapshot = false } = input;
    const safety = snapshot ? [await planSnapshot(context, guest, { name: 'before-CHANGE' })] : [];
    return {
      work: { windows, snapshot },
      steps: [...safety, { vmid: guest.vmid, action: `run ${quote(input.command)} in ${label(guest)}`, request }],
    };
  },

  async apply(guest, { windows, snapshot: wanted }, job) {
    const snapshot = wanted ? await takeSafetySnapshot(job, guest) : undefined;
    const output = await runInGuest(job, guest, windows, () => commandOf(job.input()));
    if (output.exitCode === 127)
      job.warn(
        'exit code 127 means that a program was not found. command is an argv; for a shell line use ["sh","-c","…"].',
      );
    return { ...guest, ...showOutput(job, output), snapshot };
  },

  tripsStop: ({ exit_code }) => exit_code !== 0,
});
