import * as z from 'zod';
import { attempt, Failure } from '../../../core/errors.ts';
import { decodeOutput, outputName, type SavedOutput, savedOutput } from '../../../jobs/command-output.ts';
import type { Job } from '../../../jobs/job.ts';
import type { JobRecord } from '../../../jobs/record.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import { connectionLost } from '../../../pve/ssh-errors.ts';
import type { SshRequest } from '../../../pve/ssh-request.ts';
import type { Command } from './agent-command.ts';
import { unixArgv } from './launcher.ts';

export function containerRequest({ node, vmid }: GuestAddress, { argv, stdin }: Command): SshRequest {
  return { node, container: vmid, argv: unixArgv(argv), stdin };
}

/** Whether a job has sent a command whose result only the process that sent it can get. */
export function sentOverSsh({ values }: JobRecord): boolean {
  return [...values].some(([key, value]) => key.split('/').at(-1) === 'ssh' && value === 'sent');
}

/** Runs a command over SSH, never more than once. `where` reads like "on node oak". */
export async function runOverSsh(
  job: Job,
  target: Pick<SshRequest, 'node' | 'container'>,
  where: string,
  request: () => SshRequest,
): Promise<SavedOutput> {
  const name = outputName(target.container ?? 'node');
  const saved = job.load(name, savedOutput);
  if (saved) return saved;
  if (job.recall('ssh', z.literal('sent'))) {
    job.wrote();
    throw connectionLost(target, 'the server stopped before its result came');
  }
  const toSend = request();
  job.intend('ssh', 'sent');
  job.undoable('exec', { cannot: `the command that was run ${where}` });
  job.progress(`running the command ${where}`);
  const finished = await attempt(job.api.ssh(toSend, () => job.wrote()));
  if (finished instanceof Failure) {
    if (finished.code === 'outcome_unknown') job.wrote();
    else job.remember('ssh', undefined);
    throw finished;
  }
  job.wrote();
  const output = decodeOutput(finished, (text) => job.api.withoutCredentials(text));
  job.save(name, output);
  job.did(`ran the command ${where}`);
  return output;
}
