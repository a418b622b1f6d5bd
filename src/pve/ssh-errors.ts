import { type ErrorCode, Failure, messageOf, systemCode } from '../core/errors.ts';
import { clip, shellWord } from '../core/text.ts';
import type { SshRequest } from './ssh-request.ts';

/** Where and as whom `ssh` logs in. */
export interface SshLogin {
  user: string;
  host: string;
  port?: number;
  knownHosts?: string;
}

function manualLoginCommand({ user, host, port, knownHosts }: SshLogin): string {
  const options = [
    ...(port ? ['-p', `${port}`] : []),
    ...(knownHosts ? ['-o', `UserKnownHostsFile=${knownHosts}`] : []),
  ];
  return ['ssh', ...options, `${user}@${host}`].map(shellWord).join(' ');
}

/** What ssh, sudo and pct say when they give up before the command. The first match counts. */
const REFUSALS: [RegExp, ErrorCode, (login: SshLogin, request: SshRequest) => string][] = [
  [
    /HOST IDENTIFICATION HAS CHANGED|Host key for .* has changed|REVOKED HOST KEY/,
    'denied',
    () =>
      'its host key has changed. The node was reinstalled, or another machine answers in its place. An administrator must check its fingerprint before replacing the known_hosts entry.',
  ],
  [
    /Host key verification failed/,
    'denied',
    (login) =>
      `its host key is unknown. An administrator must check its fingerprint and accept it once: ${manualLoginCommand(login)}`,
  ],
  [
    /Permission denied \(|Too many authentication failures/,
    'forbidden',
    ({ user }) =>
      `it refused the login as ${user}. Set PVE_SSH_USER and PVE_SSH_KEY to a login that it accepts; a key with a passphrase must be in ssh-agent.`,
  ],
  [
    /^ssh: (connect to host|Could not resolve)|kex_exchange_identification|banner exchange|^Unable to negotiate|^Connection closed by \S+ port/m,
    'unreachable',
    () =>
      'no SSH connection could be made. If the node has another address or port, set PVE_NODE_HOSTS or PVE_SSH_PORT.',
  ],
  [
    /Bad configuration option|bad configuration options|Bad owner or permissions/,
    'failed',
    () => 'ssh cannot use its own configuration. Repair it.',
  ],
  [
    /^sudo: |sudo: (command )?not found|^Sorry, user|not in the sudoers/m,
    'forbidden',
    ({ user }, { fixed }) =>
      fixed
        ? `this needs root, and ${user} may not use sudo without a password. Set PVE_SSH_USER=root, or install sudo there and add the rule: ${user} ALL=(root) NOPASSWD: /bin/sh`
        : `${user} may not run pct. Install sudo there and add the rule: ${user} ALL=(root) NOPASSWD: /usr/sbin/pct exec *`,
  ],
  [
    /^container '\d+' not running|^Configuration file .* does not exist/m,
    'conflict',
    () => 'the container has stopped or left that node. Look at it with pve_guest.',
  ],
];

type Target = Pick<SshRequest, 'node' | 'container'>;

function placeOf({ node, container }: Target): string {
  return container === undefined ? `on node ${node}` : `in container ${container}`;
}

function quoteStderr(stderr: Buffer): string {
  const said = stderr.toString().replace(/@{5,}/g, '').replace(/\s+/g, ' ').trim();
  return said ? ` It said: ${JSON.stringify(clip(said, 900))}` : '';
}

export function connectionLost(request: Target, why: string): Failure {
  return new Failure(
    'outcome_unknown',
    `the command may have run ${placeOf(request)}, and may still be running, but ${why}. It was not sent again; look for its effects before repeating it.`,
  );
}

/** Explains an exit without the start marker. After an unexplained code 255, the marker may only have been lost. */
export function whyNotStarted(request: SshRequest, login: SshLogin, exitCode: number, stderr: Buffer): Failure {
  const notRun = `the command did not run, on SSH to node ${request.node} (${login.host}):`;
  const [, code, explain] = REFUSALS.find(([said]) => said.test(stderr.toString())) ?? [];
  if (code && explain) return new Failure(code, `${notRun} ${explain(login, request)}${quoteStderr(stderr)}`);
  if (exitCode !== 255)
    return new Failure('failed', `${notRun} starting it ended with code ${exitCode}.${quoteStderr(stderr)}`);
  const lost = connectionLost(request, 'the SSH connection dropped');
  return new Failure(lost.code, lost.message + quoteStderr(stderr));
}

export function whyNoSsh(error: unknown): Failure {
  const code = systemCode(error);
  if (code === 'E2BIG' || code === 'ENAMETOOLONG')
    return new Failure(
      'invalid_input',
      'command is too long for this machine to give to ssh. Pass large text as input_data.',
    );
  return new Failure(
    'failed',
    `the command did not run: ssh cannot be started (${messageOf(error)}). Install the OpenSSH client, and put it on this server's PATH.`,
  );
}
