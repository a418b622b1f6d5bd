import { BlockList, isIP } from 'node:net';
import { messageOf } from '../errors.ts';
import { type Host, parsePort } from '../hosts.ts';
import { isRecord, parseJson } from '../json.ts';
import { trimPasted } from '../pasted.ts';
import { type Environment, SettingsError, type Source } from './source.ts';

export interface HttpProxy {
  host: Host;
  /** The proxy itself is spoken to over TLS. */
  secure: boolean;
  login?: { user: string; password: string };
  /** The setting that named it, for messages. */
  setting: string;
  /** The entries of `NO_PROXY`. Present only if the proxy is the machine's, and not one that was set for the cluster. */
  bypass?: string[];
}

/** What stands between this server and Proxmox. */
export interface Route {
  proxy?: HttpProxy;
  /** For a gateway in front of Proxmox. The names are in lower case. */
  headers: Record<string, string>;
}

export const ROUTE_KEYS = ['proxy', 'proxy_file', 'headers', 'headers_file'] as const;

export const NO_PROXY = /^(off|none|no|false|0|direct)$/i;

const LOOPBACK = ['localhost', '127.0.0.0/8', '::1'];
const OWN_HEADERS =
  /^(host|connection|upgrade|expect|content-(length|type)|(transfer|accept)-encoding|csrfpreventiontoken|sec-websocket-.*)$/;
/** A comma or a semicolon can be part of a value, so it separates headers only before another header's name. */
const BETWEEN_HEADERS = /[\r\n]+|\\n|[,;]\s*(?=[\w-]+:\s|\w+-[\w-]+:)/;
/** Hiding a shorter text wherever it occurs would garble results. */
const SHORTEST_SECRET = 6;

/** No error repeats the text, which can hold a password. */
function parseProxy(text: string, setting: string): HttpProxy {
  const [, scheme = 'http', login, name = '', port] =
    /^(?:([a-z\d]+):\/\/)?(?:(.*)@)?(\[[\da-f:.]+\]|[\w.-]+)(?::(\d+))?\/?$/i.exec(text) ?? [];
  if (!name || !/^https?$/i.test(scheme))
    throw new Error('expected an HTTP proxy, as http://host:port or http://user:password@host:port');
  const secure = scheme.toLowerCase() === 'https';
  const { unescape } = process.getBuiltinModule('node:querystring');
  const [user = '', ...password] = login?.split(':') ?? [];
  return {
    host: { name: name.replace(/^\[|\]$/g, '').toLowerCase(), port: port ? parsePort(port) : secure ? 443 : 80 },
    secure,
    login: login ? { user: unescape(user), password: unescape(password.join(':')) } : undefined,
    setting,
  };
}

function isInNetwork(address: string, network: string): boolean {
  const [base = '', bits] = network.split('/');
  const family = isIP(base) === 6 ? 'ipv6' : 'ipv4';
  const most = family === 'ipv6' ? 128 : 32;
  const prefix = Number(bits ?? most);
  if (!isIP(base) || !Number.isInteger(prefix) || prefix < 0 || prefix > most) return false;
  const networks = new BlockList();
  networks.addSubnet(base, prefix, family);
  return networks.check(address, isIP(address) === 6 ? 'ipv6' : 'ipv4');
}

function isBypassed({ name, port }: Host, bypass: readonly string[]): boolean {
  return [...LOOPBACK, ...bypass].some((entry) => {
    const [, bracketed, plain, onlyPort] = /^(?:\[(.+)\]|([^:]+))(?::(\d+))?$/.exec(entry) ?? [];
    const pattern = bracketed ?? plain ?? entry;
    if (onlyPort && Number(onlyPort) !== port) return false;
    if (pattern === '*') return true;
    if (isIP(name)) return pattern.endsWith('.*') ? name.startsWith(pattern.slice(0, -1)) : isInNetwork(name, pattern);
    return `.${name.replace(/\.$/, '')}`.endsWith(`.${pattern.replace(/^\*?\.|\.$/g, '')}`);
  });
}

/** The proxy through which a host is reached, if any. */
export function proxyFor(host: Host, route?: Route): HttpProxy | undefined {
  const proxy = route?.proxy;
  return proxy?.bypass && isBypassed(host, proxy.bypass) ? undefined : proxy;
}

/** The machine's proxy was set for other programs, so one that this server cannot use must not stop it. */
function machineProxy(
  env: Environment,
  hosts: readonly Host[],
  ownSetting: string,
  warn: (text: string) => void,
): HttpProxy | undefined {
  const setting = ['https_proxy', 'HTTPS_PROXY'].find((name) => trimPasted(env[name] ?? ''));
  if (!setting) return undefined;
  const bypass = `${env.no_proxy ?? ''},${env.NO_PROXY ?? ''}`.toLowerCase().match(/[^,;\s"']+/g) ?? [];
  if (hosts.every((host) => isBypassed(host, bypass))) return undefined;
  try {
    return { ...parseProxy(trimPasted(env[setting] ?? ''), setting), bypass };
  } catch (error) {
    warn(
      `${setting} cannot be used, so Proxmox is reached directly: ${messageOf(error)}. Set ${ownSetting} to such a proxy, or to off.`,
    );
    return undefined;
  }
}

function parseHeaders(text: string): Record<string, string> {
  const json = parseJson(text);
  const lines = isRecord(json)
    ? Object.entries(json).map(([name, value]) => (typeof value === 'string' ? `${name}: ${value}` : ''))
    : text.split(BETWEEN_HEADERS).filter((line) => line.trim());
  const headers = new Map<string, string>();
  for (const [index, line] of lines.entries()) {
    const [, given, value] = /^([\w.-]+)\s*:[ \t]*([!-~][ -~]*)$/.exec(trimPasted(line)) ?? [];
    if (!given || !value) throw new Error(`header ${index + 1} is not of the form Name: value, in ASCII`);
    const name = given.toLowerCase();
    if (OWN_HEADERS.test(name)) throw new Error(`this server sets the header ${given} itself. Leave it out`);
    if (headers.has(name)) throw new Error(`it has the header ${given} twice`);
    headers.set(name, value);
  }
  return Object.fromEntries(headers);
}

/** `byToken` says that the login needs the `Authorization` header. Gives `undefined` for a direct connection. */
export function readRoute(
  source: Source<(typeof ROUTE_KEYS)[number]>,
  env: Environment,
  hosts: readonly Host[],
  byToken: boolean,
  warn: (text: string) => void,
): Route | undefined {
  function read<T>(key: 'proxy' | 'headers', parse: (text: string, setting: string) => T): T | undefined {
    const text = source.secret(key);
    const setting = source.name(source.has(key) ? key : `${key}_file`);
    try {
      return text === undefined ? undefined : parse(text, setting);
    } catch (error) {
      throw new SettingsError(`${setting} cannot be used: ${messageOf(error)}`);
    }
  }
  const own = read('proxy', (text, setting) => ({
    proxy: NO_PROXY.test(text) ? undefined : parseProxy(text, setting),
  }));
  const proxy = own ? own.proxy : machineProxy(env, hosts, source.name('proxy'), warn);
  const headers = read('headers', (text) => {
    const parsed = parseHeaders(text);
    if (byToken && parsed.authorization)
      throw new Error("Proxmox's token takes the header Authorization. Have the gateway read another header");
    return parsed;
  });
  return proxy || headers ? { proxy, headers: headers ?? {} } : undefined;
}

export function basicCredentials({ user, password }: NonNullable<HttpProxy['login']>): string {
  return Buffer.from(`${user}:${password}`).toString('base64');
}

/** The texts of a route that must never be shown. */
export function secretsOf(route?: Route): string[] {
  const login = route?.proxy?.login;
  const values = Object.values(route?.headers ?? {}).flatMap((value) => [
    value,
    value.replace(/^(Bearer|Basic) +/i, ''),
  ]);
  const ofProxy = login ? [basicCredentials(login), login.password || login.user] : [];
  return [...ofProxy, ...values].filter((secret) => secret.length >= SHORTEST_SECRET);
}
