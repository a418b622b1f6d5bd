import { isIPv6 } from 'node:net';

export interface Host {
  name: string;
  port: number;
}

export function formatHost({ name, port }: Host): string {
  return `${name.includes(':') ? `[${name}]` : name}:${port}`;
}

/** Reads a name, `name:port`, an IPv6 address or a pasted URL. Throws an error that says what is wrong. */
export function parseHost(text: string, defaultPort?: number): Host {
  // The first call of `isIPv6` takes milliseconds, so a cheap test comes first to keep start-up fast.
  if (/^[\da-f]*:.*:/i.test(text) && isIPv6(text)) return { name: text, port: defaultPort ?? 8006 };
  const [, scheme, authority = ''] = /^(?:([a-z][a-z0-9+.-]*):\/\/)?([^/?#]*)/i.exec(text) ?? [];
  if (scheme && scheme.toLowerCase() !== 'https') throw new Error('Proxmox speaks only https://');
  if (authority.includes('@')) throw new Error('it holds a login, which belongs in PVE_TOKEN_ID or PVE_USERNAME');
  const [, bracketed, plain, port] = /^(?:\[([^\]]+)\]|([\w.-]+))(?::(\d+))?$/.exec(authority) ?? [];
  const name = bracketed !== undefined && isIPv6(bracketed) ? bracketed : plain;
  if (!name) throw new Error('expected a name, name:port, an IPv6 address or an https:// URL');
  return { name: name.toLowerCase(), port: port ? parsePort(port) : (defaultPort ?? (scheme ? 443 : 8006)) };
}

export function parsePort(text: string): number {
  const port = /^\d+$/.test(text) ? Number(text) : 0;
  if (port < 1 || port > 65_535) throw new Error('a port is a number from 1 to 65535');
  return port;
}
