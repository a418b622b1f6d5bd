import { readSeconds, Unclear } from '../amounts.ts';
import { messageOf } from '../errors.ts';
import { type Host, parseHost, parsePort } from '../hosts.ts';
import { ROUTE_KEYS, type Route, readRoute } from './route.ts';
import { type Environment, readTextFile, required, SettingsError, type Source } from './source.ts';
import { booleanOf, list, matching } from './values.ts';

export type Credentials =
  { kind: 'token'; id: string; secret: string } | { kind: 'password'; id: string; secret: string };

export type Trust =
  { kind: 'system' } | { kind: 'none' } | { kind: 'ca'; pem: string } | { kind: 'pins'; pins: string[] };

export interface Connection {
  hosts: Host[];
  credentials: Credentials;
  trust: Trust;
  timeoutMs: number;
  route?: Route;
}

export const CONNECTION_KEYS = [
  'host',
  'port',
  'token_id',
  'token_secret',
  'token_secret_file',
  'username',
  'password',
  'password_file',
  'verify_ssl',
  'fingerprint',
  'timeout',
  ...ROUTE_KEYS,
] as const;

type ConnectionSource = Source<(typeof CONNECTION_KEYS)[number]>;

/** Matches a token id, alone or within any part of a pasted `Authorization: PVEAPIToken=ID=SECRET`. */
const TOKEN = /^(?:authorization:\s*)?(?:PVEAPIToken[= ])?([!-~]+@[\w.-]+![\w.-]+)(?:=([!-~]+))?$/i;

function parseToken(text: string): { id?: string; secret?: string } {
  const [, id, secret] = TOKEN.exec(text) ?? [];
  return { id, secret };
}

function readToken(source: ConnectionSource): Credentials {
  const [idName, secretName] = [source.name('token_id'), source.name('token_secret')];
  const first = source.read('token_id', (text) => parseToken(matching(TOKEN, 'user@realm!name')(text))) ?? {};
  const given = source.secret('token_secret');
  const second = given && TOKEN.test(given) ? parseToken(given) : { secret: given };
  for (const part of ['id', 'secret'] as const) {
    if (first[part] && second[part] && first[part] !== second[part])
      throw new SettingsError(`${idName} and ${secretName} hold different tokens. Keep one`);
  }
  const id = required(
    first.id ?? second.id,
    `No login is set: give ${idName} and its secret, or ${source.name('username')} and its password`,
  );
  const secret = required(
    first.secret ?? second.secret,
    `${idName} needs ${secretName} or ${source.name('token_secret_file')}`,
  );
  if (!/^[!-~]+$/.test(secret))
    throw new SettingsError(`${secretName} cannot be used: expected one word, the UUID that Proxmox showed`);
  return { kind: 'token', id, secret };
}

function readCredentials(source: ConnectionSource): Credentials {
  const id = source.read('username', matching(/^[^\s!]+@[\w.-]+$/, 'user@realm, such as root@pam'));
  if (!id) return readToken(source);
  const name = source.name('username');
  if (source.has('token_id')) throw new SettingsError(`Set ${source.name('token_id')} or ${name}, not both`);
  const secret = required(
    source.secret('password', { verbatim: true }),
    `${name} needs ${source.name('password')} or ${source.name('password_file')}`,
  );
  return { kind: 'password', id, secret };
}

/** Reads fingerprints as Proxmox, OpenSSL and browsers show them: with or without a label, colons or spaces. */
export function parsePins(text: string): string[] {
  const digits = text.replace(/(sha-?256 ?(fingerprint)?|fingerprint) ?[=:]/gi, ',').replaceAll(':', '');
  return list(digits.replace(/\b([0-9a-f]{2}) (?=[0-9a-f]{2}\b)/gi, '$1')).map((hex) => {
    if (/^[0-9a-f]{40}$/i.test(hex)) throw new Error('that is a SHA-1 fingerprint; expected SHA-256, of 64 hex digits');
    return matching(
      /^[0-9A-F]{64}$/,
      'SHA-256 fingerprints of 64 hex digits',
    )(hex.toUpperCase()).replace(/..(?!$)/g, '$&:');
  });
}

function parseVerify(source: ConnectionSource, text: string): Trust {
  const verify = booleanOf(text);
  if (verify !== undefined) return { kind: verify ? 'system' : 'none' };
  let pem: string;
  try {
    pem = readTextFile(source.path('verify_ssl') ?? text);
  } catch (error) {
    throw new Error(`expected true, false or a CA file (${messageOf(error)})`);
  }
  if (!pem.includes('-----BEGIN CERTIFICATE-----')) throw new Error(`${text} holds no PEM certificate`);
  return { kind: 'ca', pem };
}

function parseSeconds(text: string): number {
  const seconds = Number(text) || (readSeconds(text) ?? 0);
  if (seconds instanceof Unclear) throw new Error(`it ${seconds.why}`);
  if (!(seconds > 0 && seconds <= 3600))
    throw new Error('expected seconds, above 0 and at most 3600, or a duration such as 1m');
  return seconds;
}

export function readConnection(source: ConnectionSource, env: Environment = {}, warnings: string[] = []): Connection {
  const port = source.read('port', parsePort);
  const hosts = source.read('host', (text) => list(text).map((host) => parseHost(host, port)));
  const pins = source.read('fingerprint', parsePins);
  const verify = source.read('verify_ssl', (text) => parseVerify(source, text));
  const connection: Connection = {
    hosts: required(hosts, `${source.name('host')} is not set. Give it the name of a Proxmox node`),
    credentials: readCredentials(source),
    trust: pins ? { kind: 'pins', pins } : (verify ?? { kind: 'system' }),
    timeoutMs: (source.read('timeout', parseSeconds) ?? 35) * 1000,
  };
  const byToken = connection.credentials.kind === 'token';
  return { ...connection, route: readRoute(source, env, connection.hosts, byToken, (text) => warnings.push(text)) };
}
