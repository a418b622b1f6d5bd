import { isIPv6 } from 'node:net';
import { parsePort } from '../hosts.ts';
import { quote } from '../text.ts';
import type { Source } from './source.ts';
import { list, matching } from './values.ts';

/** Answers in place of `ssh`. After `dropped` the command may have run, and after `unreachable` it has not. */
export type SshStandIn = (call: {
  node: string;
  container?: number;
  argv: readonly string[];
  stdin?: Buffer;
}) => Promise<{ exitCode: number; stdout: Buffer; stderr: Buffer } | 'unreachable' | 'dropped'>;

export interface SshSettings {
  user: string;
  port?: number;
  key?: string;
  knownHosts?: string;
  nodeHosts: ReadonlyMap<string, { name: string; port?: number }>;
  /** Leads to the simulator's nodes. No variable or file can set it. */
  standIn?: SshStandIn;
}

export const SSH_KEYS = ['ssh_user', 'ssh_port', 'ssh_key', 'ssh_known_hosts', 'node_hosts'] as const;

function parseNodeHost(text: string): [node: string, { name: string; port?: number }] {
  const [, node, address = ''] = /^([a-z0-9][\w.-]*):(.+)$/i.exec(text) ?? [];
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|(\w[\w.-]*))(?::(\d+))?$/.exec(address) ?? [];
  const name = plain ?? [address, bracketed ?? ''].find((candidate) => isIPv6(candidate));
  if (!node || !name) throw new Error(`expected node:address or node:address:port, not ${quote(text)}`);
  return [node, { name, port: port ? parsePort(port) : undefined }];
}

export function readSsh(source: Source<(typeof SSH_KEYS)[number]>): SshSettings {
  return {
    user: source.read('ssh_user', matching(/^\w[\w.@-]*$/, 'a user name, such as root')) ?? 'root',
    port: source.read('ssh_port', parsePort),
    key: source.existingFile('ssh_key'),
    knownHosts: source.existingFile('ssh_known_hosts'),
    nodeHosts: new Map(source.read('node_hosts', (text) => list(text).map(parseNodeHost))),
  };
}
