import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { clip, quote } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import type { Finished } from '../../../pve/ssh-request.ts';
import {
  type Command,
  containerRequest,
  powerShellArgv,
  powerShellText,
  repeatableInAgent,
} from '../agent-exec/index.ts';
import { UNIX_SCRIPT } from './unix-script.ts';
import { WINDOWS_SCRIPT } from './windows-script.ts';

const NAME = 'pve-mcp-file';
const NOT_A_FILE = 65;
const MISSING = 66;
const TRIES = 3;
const RETRY_MS = 2000;

export const WINDOWS_PATH = /^([a-z]:[\\/]|\\\\)/i;

export interface GuestFile {
  guest: GuestSummary;
  path: string;
  /** This comes from the config, and is used if the agent does not report its OS. */
  windows: boolean;
}

/**
 * One step in a guest. Each can be repeated without harm.
 *
 * - `read OFFSET COUNT` prints the file's size on a line, then those bytes.
 * - `put ID OFFSET` writes stdin into a draft beside the file, at a multiple of 8 KiB.
 * - `commit ID` renames the draft over the file if it has the SHA-256 on stdin. It prints `linked` if the old file has
 *   other names.
 * - `discard ID` removes the draft.
 */
export interface Step {
  action: 'read' | 'put' | 'commit' | 'discard';
  args: (string | number)[];
  stdin?: Buffer;
}

export function stepCommand(path: string, { action, args, stdin }: Step, windows: boolean): Command {
  const words = [NAME, action, path, ...args.map(String)];
  if (!windows) return { argv: ['/bin/sh', '-c', UNIX_SCRIPT, ...words], stdin };
  return { argv: powerShellArgv([`$a=${words.map(powerShellText).join()}`, WINDOWS_SCRIPT]), stdin };
}

export function fileLabel({ guest, path }: GuestFile): string {
  return `${quote(path)} in ${label(guest)}`;
}

function runOnce(job: Job, { guest, path, windows }: GuestFile, step: Step): Promise<Finished> {
  const commandFor = (isWindows: boolean): Command => {
    if (WINDOWS_PATH.test(path) === isWindows) return stepCommand(path, step, isWindows);
    const form = isWindows ? 'Windows, so path must be like C:\\Temp\\a.txt' : 'Unix, so path must begin with /';
    throw new Failure('invalid_input', `${label(guest)} runs ${form}.`);
  };
  return guest.type === 'container'
    ? job.api.ssh(containerRequest(guest, commandFor(false)))
    : repeatableInAgent(job, guest, windows, commandFor);
}

export function failureOf(file: GuestFile, { action }: Step, { exitCode, stderr }: Finished): Failure {
  if (exitCode === NOT_A_FILE)
    return new Failure(
      'invalid_input',
      `${fileLabel(file)} is not a regular file. For a folder or device, use pve_agent_exec.`,
    );
  if (exitCode === MISSING) {
    const what =
      action === 'read' ? `there is no file ${fileLabel(file)}.` : `the folder of ${fileLabel(file)} does not exist.`;
    return new Failure('not_found', `${what} pve_agent_exec can list and make folders.`);
  }
  const said = stderr
    .toString()
    .replace(/^\d+\+\d+ records .*|^\d+ bytes .*/gm, '')
    .trim();
  const verb = action === 'read' ? 'read' : 'written';
  return new Failure(
    'failed',
    `${fileLabel(file)} could not be ${verb}: ${said ? JSON.stringify(clip(said, 600)) : `exit code ${exitCode}`}.`,
  );
}

/**
 * Runs a step, and repeats it if its result is lost. After a loss, any failure but the script's own is
 * `outcome_unknown`.
 */
export async function runStep(job: Job, file: GuestFile, step: Step): Promise<Finished> {
  for (let tries = 1; ; tries++) {
    const finished = await attempt(runOnce(job, file, step));
    if (!(finished instanceof Failure)) {
      if (finished.exitCode === 0) return finished;
      throw failureOf(file, step, finished);
    }
    const lost = finished.code === 'outcome_unknown';
    if (!lost && tries === 1) throw finished;
    if (!lost || tries === TRIES)
      throw new Failure(
        'outcome_unknown',
        `contact with ${label(file.guest)} was lost${lost ? ` ${TRIES} times.` : `, and then: ${finished.message}`}`,
      );
    await job.clock.sleep(RETRY_MS, job.signal);
  }
}

/** Turns `outcome_unknown` into `unreachable`, for a step that cannot have changed the file. */
export function asUnreachable(failure: Failure): Failure {
  return failure.code === 'outcome_unknown' ? new Failure('unreachable', failure.message) : failure;
}
