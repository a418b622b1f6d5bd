import { ICMP_TYPES, ICMPV6_TYPES, PROTOCOLS, SERVICES } from './numbers.ts';
import { type Spans, span, union } from './spans.ts';

export const EVERY_PORT = span(0, 65_535);

/** TCP, UDP, DCCP, SCTP and UDP-Lite. */
const WITH_PORTS = new Set([6, 17, 33, 132, 136]);

export function protocolNumber(proto: string): number | undefined {
  return /^\d{1,3}$/.test(proto) && Number(proto) < 256 ? Number(proto) : PROTOCOLS.get(proto);
}

export function hasPorts(proto: string): boolean {
  return WITH_PORTS.has(protocolNumber(proto) ?? 0);
}

export function isIcmp(proto: string): boolean {
  return [1, 58].includes(protocolNumber(proto) ?? 0);
}

/** Reads a rule's ports, such as `ssh,80,8000:8100`. Gives `undefined` if it names a service that we do not know. */
export function parsePorts(text: string): Spans | undefined {
  const items: Spans[] = [];
  for (const item of text.split(',')) {
    const [, first = SERVICES.get(item)?.[0], last = first] = /^(\d{1,5})(?::(\d{1,5}))?$/.exec(item) ?? [];
    if (first === undefined || Number(first) > Number(last) || Number(last) > 65_535) return undefined;
    items.push(span(Number(first), Number(last)));
  }
  return union(items);
}

/** Reads an ICMP type. It takes the place of a port, as 256 times the type plus the code. */
export function parseIcmpType(text: string, proto: string): Spans | undefined {
  const isV4 = protocolNumber(proto) === 1;
  // To iptables, type 255 is another name for `any`.
  if (isV4 && (text === 'any' || text === '255')) return EVERY_PORT;
  const [type, code] = /^\d+$/.test(text) ? [Number(text)] : ((isV4 ? ICMP_TYPES : ICMPV6_TYPES).get(text) ?? []);
  if (type === undefined || type > 255) return undefined;
  return span(type * 256 + (code ?? 0), type * 256 + (code ?? 255));
}
