import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { homedir } from 'node:os';
import { join, resolve } from 'node:path';
import { messageOf } from './errors.ts';
import { type Host, parseHost, parsePort } from './hosts.ts';
import { CONFIRM_MODES, type Policy } from './policy.ts';
import { POLICY_KEYS, parseSelector, type Selector } from './selector.ts';
import { quote } from './text.ts';

export type Environment = Readonly<Record<string, string | undefined>>;

export type Credentials =
  { kind: 'token'; id: string; secret: string } | { kind: 'password'; id: string; secret: string };

export type Trust =
  { kind: 'system' } | { kind: 'none' } | { kind: 'ca'; pem: string } | { kind: 'pins'; pins: string[] };

export interface Connection {
  hosts: Host[];
  credentials: Credentials;
  trust: Trust;
  timeoutMs: number;
}

export interface SshSettings {
  user: string;
  port?: number;
  key?: string;
  knownHosts?: string;
  nodeHosts: ReadonlyMap<string, { name: string; port?: number }>;
}

export interface Settings {
  connection: Connection;
  policy: Policy;
  /** Absent unless node SSH is enabled. */
  ssh?: SshSettings;
  stateDir: string;
}

export class SettingsError extends Error {}

/** Reads one variable. Blank is unset; a value that `parse` throws on stops the start, and is not echoed. */
function read<T>(env: Environment, name: string, parse: (text: string) => T): T | undefined {
  const text = env[name]?.trim().replace(/^(["'])(.*)\1$/s, '$2');
  if (!text) return undefined;
  try {
    return parse(text);
  } catch (error) {
    throw new SettingsError(`${name} cannot be used: ${messageOf(error)}`);
  }
}

function need<T>(value: T | undefined, message: string): T {
  if (value === undefined) throw new SettingsError(message);
  return value;
}

function list(text: string): string[] {
  const items = text.split(/[,\s]/);
  if (items.every((item) => !item)) throw new Error('it lists nothing');
  return items.filter(Boolean);
}

function truth(text: string): boolean | undefined {
  if (/^(true|1|yes|on)$/i.test(text)) return true;
  return /^(false|0|no|off)$/i.test(text) ? false : undefined;
}

function parseBoolean(text: string): boolean {
  return need(truth(text), 'expected true or false');
}

function matching(form: RegExp, expected: string): (text: string) => string {
  return (text) => need(form.exec(text)?.[0], `expected ${expected}`);
}

/** Windows PowerShell writes UTF-16, and Notepad can add a byte-order mark. */
function readTextFile(path: string): string {
  const bytes = readFileSync(path);
  return new TextDecoder(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf-16le' : 'utf-8').decode(bytes);
}

function readSecret(env: Environment, name: string, verbatim = false): string | undefined {
  const fromFile = read(env, `${name}_FILE`, (path) => readTextFile(path).replace(/(\r?\n)+$/, ''));
  const given = verbatim ? env[name] : read(env, name, String);
  if (fromFile !== undefined && given) throw new SettingsError(`Set ${name} or ${name}_FILE, not both`);
  return (verbatim ? fromFile : fromFile?.trim()) || given || undefined;
}

function readCredentials(env: Environment): Credentials {
  const tokenId = read(env, 'PVE_TOKEN_ID', matching(/^[!-~]+@[\w.-]+![\w.-]+$/, 'user@realm!name'));
  const username = read(env, 'PVE_USERNAME', matching(/^[^\s!]+@[\w.-]+$/, 'user@realm, such as root@pam'));
  if (tokenId && username) throw new SettingsError('Set PVE_TOKEN_ID or PVE_USERNAME, not both');
  if (username) {
    // Spaces and quotes can be part of a password.
    const secret = need(readSecret(env, 'PVE_PASSWORD', true), 'PVE_USERNAME needs PVE_PASSWORD or PVE_PASSWORD_FILE');
    return { kind: 'password', id: username, secret };
  }
  const id = need(tokenId, 'No login is set: give PVE_TOKEN_ID and PVE_TOKEN_SECRET, or PVE_USERNAME and PVE_PASSWORD');
  const secret = need(
    readSecret(env, 'PVE_TOKEN_SECRET'),
    'PVE_TOKEN_ID needs PVE_TOKEN_SECRET or PVE_TOKEN_SECRET_FILE',
  );
  if (!/^[!-~]+$/.test(secret))
    throw new SettingsError('PVE_TOKEN_SECRET cannot be used: expected one word, the UUID that Proxmox showed');
  return { kind: 'token', id, secret };
}

function parsePin(text: string): string {
  const hex = matching(
    /^[0-9A-F]{64}$/,
    'SHA-256 fingerprints of 64 hex digits',
  )(text.replaceAll(':', '').toUpperCase());
  return hex.replace(/..(?!$)/g, '$&:');
}

function parseVerify(text: string): Trust {
  const verify = truth(text);
  if (verify !== undefined) return { kind: verify ? 'system' : 'none' };
  let pem: string;
  try {
    pem = readTextFile(text);
  } catch (error) {
    throw new Error(`expected true, false or a CA file (${messageOf(error)})`);
  }
  if (!pem.includes('-----BEGIN CERTIFICATE-----')) throw new Error(`${text} holds no PEM certificate`);
  return { kind: 'ca', pem };
}

function parseSeconds(text: string): number {
  const seconds = Number(text);
  if (!(seconds > 0 && seconds <= 3600)) throw new Error('expected seconds, above 0 and at most 3600');
  return seconds;
}

function readConnection(env: Environment): Connection {
  const port = read(env, 'PVE_PORT', parsePort);
  const hosts = read(env, 'PVE_HOST', (text) => list(text).map((host) => parseHost(host, port)));
  const pins = read(env, 'PVE_FINGERPRINT', (text) => list(text).map(parsePin));
  const verify = read(env, 'PVE_VERIFY_SSL', parseVerify);
  return {
    hosts: need(hosts, 'PVE_HOST is not set. Give it the name of a Proxmox node, or try the simulator with --demo'),
    credentials: readCredentials(env),
    trust: pins ? { kind: 'pins', pins } : (verify ?? { kind: 'system' }),
    timeoutMs: (read(env, 'PVE_TIMEOUT', parseSeconds) ?? 35) * 1000,
  };
}

function platformStateDir(env: Environment): string {
  if (process.platform === 'win32') return join(env.LOCALAPPDATA || join(homedir(), 'AppData', 'Local'), 'pve-mcp');
  if (process.platform === 'darwin') return join(homedir(), 'Library', 'Application Support', 'pve-mcp');
  return join(env.XDG_STATE_HOME || join(homedir(), '.local', 'state'), 'pve-mcp');
}

function oneOf<T extends string>(choices: readonly T[]): (text: string) => T {
  return (text) =>
    need(
      choices.find((choice) => choice === text.toLowerCase()),
      `expected ${choices.join(', ')}, not ${quote(text)}`,
    );
}

function readPolicy(env: Environment): Policy {
  const selector = (text: string): Selector => parseSelector(text, POLICY_KEYS);
  return {
    allowWrites: read(env, 'PVE_ALLOW_WRITES', parseBoolean) ?? false,
    deny: read(env, 'PVE_DENY', (text) => list(text).map(oneOf(['exec', 'destroy', 'admin']))) ?? [],
    scope: read(env, 'PVE_SCOPE', selector),
    protect: read(env, 'PVE_PROTECT', selector),
    confirm: read(env, 'PVE_CONFIRM', oneOf(CONFIRM_MODES)) ?? 'auto',
    tools: read(env, 'PVE_TOOLS', list) ?? [],
  };
}

function localPath(path: string): string {
  return resolve(path.replace(/^~(?=$|[/\\])/, homedir()));
}

/** The value is not echoed: it could be a key pasted in place of its path. */
function existingFile(path: string): string {
  if (!existsSync(localPath(path))) throw new Error('expected the path of a file that exists');
  return localPath(path);
}

function parseNodeHost(text: string): [node: string, { name: string; port?: number }] {
  const [, node, address = ''] = /^([a-z0-9][\w.-]*):(.+)$/i.exec(text) ?? [];
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|(\w[\w.-]*))(?::(\d+))?$/.exec(address) ?? [];
  const name = plain ?? [address, bracketed ?? ''].find((candidate) => isIPv6(candidate));
  if (!node || !name) throw new Error(`expected node:address or node:address:port, not ${quote(text)}`);
  return [node, { name, port: port ? parsePort(port) : undefined }];
}

function readSsh(env: Environment): SshSettings | undefined {
  if (!read(env, 'PVE_SSH_ENABLED', parseBoolean)) return undefined;
  return {
    user: read(env, 'PVE_SSH_USER', matching(/^\w[\w.@-]*$/, 'a user name, such as root')) ?? 'root',
    port: read(env, 'PVE_SSH_PORT', parsePort),
    key: read(env, 'PVE_SSH_KEY', existingFile),
    knownHosts: read(env, 'PVE_SSH_KNOWN_HOSTS', existingFile),
    nodeHosts: new Map(read(env, 'PVE_NODE_HOSTS', (text) => list(text).map(parseNodeHost))),
  };
}

export function readSettings(env: Environment): Settings {
  // Ignoring its policy would give more rights than its author meant to.
  if (read(env, 'PVE_CONFIG', String))
    throw new SettingsError('PVE_CONFIG is not supported by this version. Use environment variables');
  return {
    connection: readConnection(env),
    policy: readPolicy(env),
    ssh: readSsh(env),
    stateDir: read(env, 'PVE_STATE_DIR', localPath) ?? platformStateDir(env),
  };
}
