import { attempt, Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import { fileReadReply } from '../../pve/api/agent.ts';
import { hasReason } from '../../pve/errors.ts';
import { agentEnabled, isWindows } from '../../pve/guest-config.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { contains, formatAddress } from '../firewall/addresses.ts';
import { familyOf, type GuestEnd } from './ends.ts';
import type { Flow } from './filters.ts';

export interface Listener {
  /** `elsewhere` is for a socket that is bound to another address, such as 127.0.0.1. */
  listening: 'yes' | 'no' | 'elsewhere' | 'unknown';
  text: string;
}

/** The kernel's states of a TCP socket that listens, and of a UDP socket that is not connected. */
const OPEN = { tcp: '0A', udp: '07' } as const;

/** Gives the addresses on which a table in `/proc/net` shows the port open. Each 32-bit word is little-endian. */
export function boundAddresses(table: string, proto: 'tcp' | 'udp', port: number): string[] {
  const rows = table.matchAll(/^ *\d+: ([\dA-F]{8}|[\dA-F]{32}):([\dA-F]{4}) \S+ ([\dA-F]{2}) /gm);
  return [...rows].flatMap(([, words = '', local = '', state]) => {
    if (state !== OPEN[proto] || Number.parseInt(local, 16) !== port) return [];
    const digits = Buffer.from(words, 'hex')
      .swap32()
      .toString('hex')
      .replace(/^0{20}ffff(?=.{8}$)/, '');
    return formatAddress(BigInt(`0x${digits}`), digits.length === 8 ? 4 : 6);
  });
}

async function readBound({ api }: Context, end: GuestEnd, proto: 'tcp' | 'udp', port: number): Promise<string[]> {
  if (isWindows(end.config)) throw new Failure('failed', "only Linux's sockets can be read.");
  if (end.reported instanceof Failure) throw new Failure('failed', 'its guest agent could not be asked.');
  const bound: string[] = [];
  for (const table of [proto, `${proto}6`] as const) {
    const reply = await attempt(api.readSockets(end.guest, table, OPTIONAL_READ_MS));
    // A kernel without IPv6 has no such table.
    if (table !== proto && hasReason(reply, /No such file/)) continue;
    if (reply instanceof Failure) throw reply;
    const { content = '', truncated } = fileReadReply.safeParse(reply).data ?? {};
    if (truncated || !content.includes('local_address'))
      throw new Failure('failed', `/proc/net/${table} was not read whole.`);
    bound.push(...boundAddresses(content, proto, port));
  }
  return [...new Set(bound)];
}

/** Asks the receiver's agent whether the port is open. Gives nothing unless it is a running VM, and one port is meant. */
export async function readListener(context: Context, { to, family, traffic }: Flow): Promise<Listener | undefined> {
  const { end, address } = to;
  const { proto, dport = '' } = traffic.fields;
  if (end.kind !== 'guest' || end.guest.type !== 'vm' || end.guest.state !== 'running') return undefined;
  if (!agentEnabled(end.config) || (proto !== 'tcp' && proto !== 'udp') || !/^\d+$/.test(dport)) return undefined;
  const bound = await attempt(readBound(context, end, proto, Number(dport)));
  if (bound instanceof Failure)
    return { listening: 'unknown', text: `Whether anything listens was not checked: ${bound.message}` };
  const port = `${traffic.text} in ${end.label}`;
  if (bound.length === 0)
    return { listening: 'no', text: `Nothing listens on ${port}, though NAT there may pass it on.` };
  const isLoopback = (each: string): boolean => each === '::1' || contains('127.0.0.0/8', each);
  const takesIt = (each: string): boolean =>
    familyOf(each) === family &&
    (/^(0\.0\.0\.0|::)$/.test(each) || (address ? contains(each, address) : !isLoopback(each)));
  if (bound.some(takesIt)) return { listening: 'yes', text: `Something listens on ${port}.` };
  if (family === 4 && bound.includes('::'))
    return {
      listening: 'yes',
      text: `Something listens on ${port}, on ::, which takes IPv4 too unless the program turns that off.`,
    };
  return {
    listening: 'elsewhere',
    text: `Something listens on ${port}, but only on ${joinFirst(bound)}, so it does not get this packet.`,
  };
}
