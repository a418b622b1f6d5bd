import { quote } from '../../core/text.ts';
import type { RuleFields } from '../../pve/api/firewall.ts';
import type { Family } from './addresses.ts';
import { servicesOf } from './macros.ts';
import { hasPorts, isIcmp, parseIcmpType, parsePorts, protocolNumber } from './ports.ts';
import { type AddressSet, type Names, resolveAddresses } from './references.ts';
import { everyPacket, overlap, type Region } from './region.ts';
import { span } from './spans.ts';

export type Criteria = Pick<RuleFields, 'macro' | 'source' | 'dest' | 'proto' | 'dport' | 'sport' | 'icmp-type'>;

/** The packets that something matches. `possible` is wider than `sure` only where there is a `doubt`. */
export interface Match {
  sure: readonly Region[];
  possible: readonly Region[];
  doubt?: string;
}

export const NOTHING: Match = { sure: [], possible: [] };

const FAMILY_OF_PROTOCOL = new Map([
  ['icmp', 4],
  ['icmpv6', 6],
  ['ipv6-icmp', 6],
]);

export function matchAll(family: Family): Match {
  const all = [everyPacket(family)];
  return { sure: all, possible: all };
}

/** Turns a match into one that may or may not hold. */
export function doubted(match: Match, doubt: string | undefined): Match {
  return doubt ? { sure: [], possible: match.possible, doubt } : match;
}

export function narrow(match: Match, part: Partial<Region>): Match {
  const within = (regions: readonly Region[]): Region[] => regions.flatMap((region) => overlap(region, part) ?? []);
  return { ...match, sure: within(match.sure), possible: within(match.possible) };
}

export function withAddresses(match: Match, field: 'source' | 'dest', set: AddressSet): Match {
  return {
    sure: narrow(match, { [field]: set.sure }).sure,
    possible: narrow(match, { [field]: set.possible }).possible,
    doubt: match.doubt ?? set.doubt,
  };
}

function withService(match: Match, criteria: Criteria, family: Family): Match {
  const { proto } = criteria;
  if (!proto) return match;
  if ((FAMILY_OF_PROTOCOL.get(proto) ?? family) !== family) return NOTHING;
  const number = protocolNumber(proto);
  if (number === 0) return match;
  if (number === undefined) {
    const others = narrow(match, { proto: [...span(2, 5), ...span(7, 16), ...span(18, 57), ...span(59, 255)] });
    return doubted(others, `we do not know the protocol ${quote(proto)}`);
  }
  let narrowed = narrow(match, { proto: span(number) });
  if (isIcmp(proto)) {
    const type = criteria['icmp-type'] ?? criteria.dport;
    if (!type) return narrowed;
    const dport = parseIcmpType(type, proto);
    return dport ? narrow(narrowed, { dport }) : doubted(narrowed, `we do not know the ICMP type ${quote(type)}`);
  }
  for (const field of ['dport', 'sport'] as const) {
    const text = criteria[field];
    // Proxmox takes a port of 0 for no port.
    if (!text || text === '0') continue;
    const ports = parsePorts(text);
    narrowed = ports
      ? narrow(narrowed, { [field]: ports })
      : doubted(narrowed, `we do not know every port in ${quote(text)}`);
  }
  return narrowed;
}

function withMacro(match: Match, macro: string, family: Family): Match {
  const services = servicesOf(macro, family);
  if (!services) return doubted(match, `we do not know the ports of the macro ${quote(macro)}`);
  const parts = services.map((service) => withService(match, service, family));
  return { ...match, sure: parts.flatMap(({ sure }) => sure), possible: parts.flatMap(({ possible }) => possible) };
}

/** The packets of one IP version that a rule's criteria match. Its interface and direction are not looked at. */
export function matchOf(names: Names, criteria: Criteria, family: Family): Match {
  let match = withService(matchAll(family), criteria, family);
  if (criteria.macro) match = withMacro(match, criteria.macro, family);
  for (const field of ['source', 'dest'] as const) {
    const text = criteria[field];
    if (!text) continue;
    const set = resolveAddresses(names, text, family);
    match = set ? withAddresses(match, field, set) : NOTHING;
  }
  return match;
}

/** Finds what Proxmox's API accepts without an error, but its compiler then fails on. */
export function whyNotCompiled(names: Names, criteria: Criteria): string | undefined {
  const { source, dest, proto = '', dport } = criteria;
  const missing = [source, dest].find((text) => text && !resolveAddresses(names, text, 4));
  if (missing) return `${missing} does not exist in that scope`;
  if (!dport || hasPorts(proto) || !isIcmp(proto)) return undefined;
  return proto !== 'ipv6-icmp' && parseIcmpType(dport, proto) ? undefined : `${proto} takes no port ${quote(dport)}`;
}
