import type { Clock } from '../core/clock.ts';
import { Failure } from '../core/errors.ts';
import type { Host } from '../core/hosts.ts';
import { onlyReads } from '../core/policy.ts';
import type { Connection, SshSettings } from '../core/settings/index.ts';
import { proxyFor, type Route } from '../core/settings/route.ts';
import type { Reader } from '../pve/api/reader.ts';
import { canonical } from '../pve/canonical.ts';
import { type Certificate, readCertificate } from '../pve/certificate.ts';
import { Client } from '../pve/client.ts';
import { type Administrator, personalTicket } from '../pve/personal-login.ts';
import type { ApiRequest } from '../pve/request.ts';
import { judge } from './effects.ts';
import { NodeAccess } from './node-access.ts';

// The connections of `setup` and `doctor`. A person runs those before any policy applies, and no tool uses them.

const HANDSHAKE_MS = 8000;
const SSH_SECONDS = 60;

/** Matches the only changes that setup may send. */
const ENROLMENT =
  /^(POST \/(pools|access\/roles|access\/users)|PUT \/access\/(acl|roles\/[^/]+)|POST \/access\/users\/[^/]+\/token\/[^/]+)$/;

export interface DirectConnection extends Reader {
  /** Sends a read. An administrator's connection may also send setup's changes. */
  send(request: ApiRequest): Promise<unknown>;
  schemaFile(): Promise<string>;
  close(): void;
}

export function certificateOf(host: Host, clock: Clock, route: Route | undefined, ca?: string): Promise<Certificate> {
  return clock.limit(HANDSHAKE_MS, (expired) => readCertificate(host, ca, expired, proxyFor(host, route)));
}

function openConnection(connection: Connection, clock: Clock, changes?: RegExp): DirectConnection {
  const client = new Client(connection, clock, () => {});
  async function send(given: ApiRequest): Promise<unknown> {
    const request = canonical(given);
    const line = `${request.method} ${request.path}`;
    const repeatable = onlyReads(judge(request).effects);
    if (!repeatable && !changes?.test(line))
      throw new Failure('denied', `${line} was not sent: it is no part of setup.`);
    return client.send(request, { repeatable });
  }
  return {
    send,
    async get(path, reply, params, _withinMs, envelope) {
      const { success, data } = reply.safeParse(await send({ method: 'GET', path, params, envelope }));
      if (success) return data;
      throw new Failure('failed', `the answer to GET ${path} is not that of Proxmox VE. Check the host and port.`);
    },
    schemaFile: () => client.schemaFile(),
    close: () => client.close(),
  };
}

export function connectToRead(connection: Connection, clock: Clock): DirectConnection {
  return openConnection(connection, clock);
}

/** The password is used once. After that the ticket is sent in its place, which Proxmox allows. */
export async function connectAsAdministrator(
  to: { host: Host } & Pick<Connection, 'trust' | 'timeoutMs' | 'route'>,
  person: Administrator,
  clock: Clock,
): Promise<DirectConnection> {
  const { host, trust, timeoutMs, route } = to;
  const secret = await personalTicket(to, person, clock);
  const credentials = { kind: 'password', id: person.username, secret } as const;
  return openConnection({ hosts: [host], trust, timeoutMs, credentials, route }, clock, ENROLMENT);
}

/** Logs in to a node and changes nothing. Says whether that login may also enter containers and run fixed commands. */
export async function trySsh(
  reader: Reader,
  settings: SshSettings,
  node: string,
  clock: Clock,
): Promise<{ to: string; entersContainers: boolean; runsFixed: boolean }> {
  const nodes = new NodeAccess(settings, clock);
  const login = await nodes.locate(reader, node);
  const signal = AbortSignal.timeout(SSH_SECONDS * 1000);
  const succeeds = async (...argv: string[]): Promise<boolean> => {
    const { exitCode } = await nodes.run({ node, argv }, { login, signal }).catch((error: unknown) => {
      if (!signal.aborted) throw error;
      throw new Failure(
        'unreachable',
        `the login hung for ${SSH_SECONDS} s. Look at ${login.user}'s login scripts there.`,
      );
    });
    return exitCode === 0;
  };
  const to = `${login.user}@${login.host}`;
  if (login.user === 'root') return { to, entersContainers: await succeeds('true'), runsFixed: true };
  // With -l, sudo only says whether it would run the command.
  return {
    to,
    entersContainers: await succeeds('sudo', '-n', '-l', 'pct', 'exec', '100', '--', 'true'),
    runsFixed: await succeeds('sudo', '-n', '-l', '/bin/sh', '-c', 'true'),
  };
}
