import type { SshStandIn } from '../core/settings/ssh.ts';
import type { SshRun } from './ssh.ts';
import { connectionLost, whyNotStarted } from './ssh-errors.ts';
import type { Finished, SshRequest } from './ssh-request.ts';

/** Gives a request to what stands in for ssh, and fails as `runSsh` would. */
export async function runStandIn(
  standIn: SshStandIn,
  request: SshRequest,
  { login, signal, onStart }: Pick<SshRun, 'login' | 'signal' | 'onStart'>,
): Promise<Finished> {
  signal.throwIfAborted();
  const { node, container, argv, stdin } = request;
  const reply = await standIn({ node, container, argv, stdin });
  if (reply === 'unreachable')
    throw whyNotStarted(request, login, 255, Buffer.from(`ssh: connect to host ${login.host}: No route to host`));
  if (reply === 'dropped') throw connectionLost(request, 'the SSH connection dropped before it ended');
  onStart?.();
  return reply;
}
