import { isIPv4 } from 'node:net';
import { readTextFile, required, SettingsError, type Source } from './source.ts';
import { list, matching } from './values.ts';

const OAUTH_DETAILS = ['oauth_audience', 'oauth_groups_claim', 'oauth_scopes'] as const;

export const HTTP_KEYS = [
  'http_token',
  'http_token_file',
  'http_url',
  'http_origins',
  'http_cert',
  'http_key',
  'oauth_issuer',
  ...OAUTH_DETAILS,
] as const;

type HttpSource = Source<(typeof HTTP_KEYS)[number]>;

export interface OAuthSettings {
  /** Must equal the `iss` claim of the issuer's tokens. */
  issuer: string;
  /** By default, the server's URL. */
  audience?: string;
  groupsClaim: string;
  /** What clients should ask for. */
  scopes?: string[];
}

export interface HttpSettings {
  /** The bearer token of a single caller who has the server's full rights. */
  token?: string;
  /** The URL of `/mcp`, as clients reach it. */
  url?: string;
  /** The origins of the web pages that may call the server. */
  origins: string[];
  /** In PEM. */
  tls?: { cert: string; key: string };
  oauth?: OAuthSettings;
}

export function isLoopback(name: string): boolean {
  return ['localhost', '::1', '[::1]'].includes(name) || (isIPv4(name) && name.startsWith('127.'));
}

/** Whether traffic to this URL is safe from others on the network. */
export function isPrivateChannel({ protocol, hostname }: URL): boolean {
  return protocol === 'https:' || (protocol === 'http:' && isLoopback(hostname));
}

function parseUrl(text: string): URL {
  if (!/^https?:\/\/[^*]+$/i.test(text) || !URL.canParse(text))
    throw new Error('expected a URL without wildcards, such as https://mcp.example.com');
  const url = new URL(text);
  if (url.username || url.password) throw new Error('it holds a login');
  return url;
}

function parseEndpoint(text: string): string {
  const { origin, pathname } = parseUrl(text);
  return origin + (pathname.replace(/\/+$/, '') || '/mcp');
}

function parseIssuer(text: string): string {
  if (!isPrivateChannel(parseUrl(text)))
    throw new Error("expected https://, since the issuer's keys decide who gets in");
  return text.replace(/\/\.well-known\/(openid-configuration|oauth-authorization-server)$/, '');
}

function readToken(source: HttpSource): string | undefined {
  const token = source.secret('http_token')?.replace(/^Bearer +/i, '');
  if (token === undefined || /^[!-~]+$/.test(token)) return token;
  throw new SettingsError(`${source.name('http_token')} cannot be used: expected one word in ASCII`);
}

function readPem(source: HttpSource, key: 'http_cert' | 'http_key', label: string): string | undefined {
  const path = source.existingFile(key);
  return source.read(key, () => {
    const pem = readTextFile(path ?? '');
    return required(pem.includes(`${label}-----`) ? pem : undefined, `${path} holds no PEM ${label.toLowerCase()}`);
  });
}

function readTls(source: HttpSource): HttpSettings['tls'] {
  const [cert, key] = [readPem(source, 'http_cert', 'CERTIFICATE'), readPem(source, 'http_key', 'PRIVATE KEY')];
  if (cert && key) return { cert, key };
  if (cert || key) throw new SettingsError(`Set both ${source.name('http_cert')} and ${source.name('http_key')}`);
  return undefined;
}

function readOAuth(source: HttpSource): OAuthSettings | undefined {
  const issuer = source.read('oauth_issuer', parseIssuer);
  if (!issuer) {
    const stray = OAUTH_DETAILS.find((key) => source.has(key));
    if (stray) throw new SettingsError(`${source.name(stray)} needs ${source.name('oauth_issuer')}`);
    return undefined;
  }
  return {
    issuer,
    audience: source.read('oauth_audience', String),
    groupsClaim: source.read('oauth_groups_claim', String) ?? 'groups',
    scopes: source.read('oauth_scopes', (text) => list(text).map(matching(/^[!#-[\]-~]+$/, 'names of scopes'))),
  };
}

export function readHttp(source: HttpSource): HttpSettings {
  return {
    token: readToken(source),
    url: source.read('http_url', parseEndpoint),
    origins: source.read('http_origins', (text) => list(text).map((origin) => parseUrl(origin).origin)) ?? [],
    tls: readTls(source),
    oauth: readOAuth(source),
  };
}
