import type { IncomingMessage } from 'node:http';
import { isIP } from 'node:net';
import { quote } from '../../core/text.ts';
import { Refusal } from './refusal.ts';

/** Rejects unknown host names, to prevent DNS rebinding. An IP address cannot be rebound. */
export function checkHost({ headers: { host = '' } }: IncomingMessage, names: readonly string[]): void {
  const [, bracketed, plain] = /^(?:\[(.+)\]|([\w.-]+))(?::\d+)?$/.exec(host.toLowerCase()) ?? [];
  const name = bracketed ?? plain ?? '';
  if (isIP(name) || name === 'localhost' || names.includes(name)) return;
  throw new Refusal('bad_host', `This server is not ${quote(host)}. If it is, name it in PVE_HTTP_URL.`);
}

/** Returns the CORS headers that let a page of an allowed origin read the response. */
export function checkOrigin(
  { headers: { origin, host } }: IncomingMessage,
  allowed: readonly string[],
): Record<string, string> {
  if (origin === undefined || origin === `http://${host}` || origin === `https://${host}`) return {};
  if (!allowed.includes(origin))
    throw new Refusal(
      'bad_origin',
      `Pages from ${quote(origin)} may not call this server. PVE_HTTP_ORIGINS lists those that may.`,
    );
  return {
    'access-control-allow-origin': origin,
    'access-control-expose-headers': 'mcp-session-id, www-authenticate, retry-after',
    vary: 'origin',
  };
}

/** Answers a browser's CORS preflight request. */
export function preflight({ headers }: IncomingMessage): Response {
  return new Response(null, {
    status: 204,
    headers: {
      'access-control-allow-methods': 'GET, POST, DELETE',
      'access-control-allow-headers': headers['access-control-request-headers'] ?? '',
      'access-control-max-age': '600',
    },
  });
}
