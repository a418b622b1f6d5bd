import * as z from 'zod';
import { Failure } from '../../../core/errors.ts';
import { atMostOnce, requestSlot } from '../../../jobs/at-most-once.ts';
import { decodeOutput, outputFile, type SavedOutput } from '../../../jobs/command-output.ts';
import type { Job } from '../../../jobs/job.ts';
import type { JobRecord } from '../../../jobs/record.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import { connectionLost } from '../../../pve/ssh-errors.ts';
import type { SshRequest } from '../../../pve/ssh-request.ts';
import type { Command } from './agent-command.ts';
import { unixArgv } from './launcher.ts';

const SSH = requestSlot('ssh', z.literal('sent'), z.never());

export function containerRequest({ node, vmid }: GuestAddress, { argv, stdin }: Command): SshRequest {
  return { node, container: vmid, argv: unixArgv(argv), stdin };
}

/** Whether a job has sent a command whose result only the process that sent it can get. */
export function sentOverSsh({ values }: JobRecord): boolean {
  return [...values].some(([key, value]) => key.split('/').at(-1) === SSH.name && value === 'sent');
}

/** Runs a command over SSH, never more than once. `where` reads like "on node oak". */
export async function runOverSsh(
  job: Job,
  target: Pick<SshRequest, 'node' | 'container'>,
  where: string,
  request: () => SshRequest,
): Promise<SavedOutput> {
  const file = outputFile(target.container ?? 'node');
  const saved = job.load(file);
  if (saved) return saved;
  const finished = await atMostOnce(job, SSH, {
    begin(send) {
      const toSend = request();
      return send({
        intent: 'sent',
        announce() {
          job.undoable('exec', { cannot: `the command that was run ${where}` });
          job.progress(`running the command ${where}`);
        },
        deliver: () => job.api.ssh(toSend, () => job.wrote()),
        mayHaveHappened: ({ code }) => code === 'outcome_unknown',
      });
    },
    recover() {
      throw connectionLost(target, 'the server stopped before its result came');
    },
  });
  if (finished instanceof Failure) throw finished;
  const output = decodeOutput(finished, (text) => job.api.withoutCredentials(text));
  job.save(file, output);
  job.did(`ran the command ${where}`);
  return output;
}
