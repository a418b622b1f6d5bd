import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { scratchFolder } from '../../support/lab.ts';
import { installed } from './programs.ts';

const PCT = `printf '%s\\0' "$@" >"$HOME/pct-arguments"
shift 3
exec "$@"`;

/**
 * Debian's sshd on a loopback port, and the settings that reach it. It is started for each connection, as by inetd,
 * so that the port is ours from the start and a test can cut the line. Neither end reads ~/.ssh or /etc/ssh's config.
 * `forced` is a script that runs in place of every command.
 */
export async function startSshd(forced?: string) {
  const sshd = installed('/usr/sbin/sshd', 'apt-get install openssh-server');
  const ssh = installed('/usr/bin/ssh', 'apt-get install openssh-client');
  const { uid, username } = userInfo();
  // As root, sshd needs this empty folder, which its service would make.
  if (uid === 0) mkdirSync('/run/sshd', { recursive: true, mode: 0o755 });

  const home = scratchFolder();
  const at = (name: string) => join(home, name);
  const write = (name: string, ...lines: string[]) => {
    writeFileSync(at(name), lines.map((line) => `${line}\n`).join(''), { mode: 0o700 });
    return at(name);
  };
  const newKey = (name: string, type = 'ed25519') => {
    execFileSync('/usr/bin/ssh-keygen', ['-q', '-t', type, '-N', '', '-C', '', '-f', at(name)]);
    return { file: at(name), publicKey: readFileSync(at(`${name}.pub`), 'utf8').trim() };
  };
  // ssh expands spaces and percent signs in paths.
  const [hostKey, secondHostKey, login] = [newKey('host'), newKey('host2', 'ecdsa'), newKey('my key')];
  mkdirSync(at('bin'));
  write('bin/pct', '#!/bin/sh', PCT);
  write('bin/sudo', '#!/bin/sh', 'shift', 'exec "$@"');
  // ssh finds ~/.ssh through the user database, not HOME; only -F keeps it away.
  write('bin/ssh', '#!/bin/sh', `exec ${ssh} -F '${at('ssh_config')}' "$@"`);
  const configureClient = (...lines: string[]) =>
    write('ssh_config', 'GlobalKnownHostsFile /dev/null', 'IdentityAgent none', ...lines);
  configureClient();
  const PATH = `${at('bin')}:/usr/bin:/bin`;
  const config = write(
    'sshd_config',
    `HostKey ${hostKey.file}`,
    `HostKey ${secondHostKey.file}`,
    `AuthorizedKeysFile ${write('authorized', login.publicKey)}`,
    `Banner ${write('banner', 'Authorised use only')}`,
    `SetEnv HOME=${home} PATH=${PATH}`,
    'AuthenticationMethods publickey',
    'AcceptEnv PVE_*',
    'DisableForwarding yes',
    'PermitUserRC no',
    'StrictModes no',
    'UsePAM no',
    ...(forced ? [`ForceCommand /bin/sh ${write('forced', forced)}`] : []),
  );

  const lines = new Set<Socket>();
  const server = createServer({ noDelay: true }, (socket) => {
    lines.add(socket);
    const child = spawn(sshd, ['-i', '-f', config, '-E', at('log')], { stdio: ['pipe', 'pipe', 'ignore'] });
    for (const stream of [socket, child.stdin]) stream.on('error', () => socket.destroy());
    socket.on('close', () => child.stdin.end()).pipe(child.stdin);
    child.stdout.pipe(socket);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address() as AddressInfo;
  const cut = () => {
    for (const socket of lines) socket.destroy();
  };
  const stop = () => {
    cut();
    return new Promise<void>((done) => server.close(() => done()));
  };
  onTestFinished(stop);
  const trust = (...keys: string[]) => write('100% known', ...keys.map((key) => `[127.0.0.1]:${port} ${key}`));

  return {
    at,
    write,
    newKey,
    trust,
    configureClient,
    cut,
    stop,
    connections: () => lines.size,
    pctArguments: () => readFileSync(at('pct-arguments'), 'utf8').split('\0').slice(0, -1),
    env: {
      PATH,
      HOME: home,
      PVE_SSH_ENABLED: 'true',
      PVE_SSH_USER: username,
      PVE_SSH_KEY: login.file,
      PVE_SSH_KNOWN_HOSTS: trust(hostKey.publicKey),
      PVE_NODE_HOSTS: ['oak', 'elm', 'ash'].map((node) => `${node}:127.0.0.1:${port}`).join(),
    },
  };
}
