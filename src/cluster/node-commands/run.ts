import { Failure } from '../../core/errors.ts';
import { clip } from '../../core/text.ts';
import { COMMAND_SECONDS } from '../../pve/node-commands/requests.ts';
import type { Finished, SshRequest } from '../../pve/ssh-request.ts';
import type { Context } from '../context.ts';

/** The exit code of `timeout`. */
export const TIMED_OUT = 124;

/** Refuses with the remedy unless SSH is on. `purpose` is a subject, such as "upgrading packages". */
export function requireSsh({ api }: Pick<Context, 'api'>, purpose: string): void {
  if (api.sshObjection) throw new Failure('denied', `${purpose} needs SSH to the nodes, but ${api.sshObjection}`);
}

/** The output of a fixed command that has succeeded. */
export function outputOf({ api }: Context, purpose: string, node: string, finished: Finished): string {
  const { exitCode, stdout, stderr } = finished;
  if (exitCode === 0) return api.withoutCredentials(stdout.toString());
  if (exitCode === TIMED_OUT)
    throw new Failure('unreachable', `${purpose} did not end within ${COMMAND_SECONDS} s on node ${node}.`);
  const said = clip(api.withoutCredentials(stderr.toString().trim()), 900);
  throw new Failure('failed', `${purpose} failed on node ${node}, with code ${exitCode}${said ? `: ${said}` : '.'}`);
}

/** Runs a fixed command that changes nothing, and parses its output. */
export async function readFromNode<T>(
  context: Context,
  purpose: string,
  request: SshRequest,
  parse: (output: string) => T | undefined,
): Promise<T> {
  requireSsh(context, purpose);
  const output = outputOf(context, purpose, request.node, await context.api.ssh(request));
  const parsed = parse(output);
  if (parsed !== undefined) return parsed;
  const end = JSON.stringify(output.slice(-300));
  throw new Failure('failed', `${purpose} gave no whole result on node ${request.node}. Its output ends: ${end}`);
}
