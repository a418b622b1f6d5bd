import { Failure } from '../../core/errors.ts';
import { didYouMean, quote } from '../../core/text.ts';
import { BITS, type Family, formatAddress, formatNetwork, parseAddresses, parseNetwork } from './addresses.ts';
import { MACRO_NAMES, macroNamed, type Service, servicesOf } from './macros.ts';
import { ICMP_TYPES, ICMPV6_TYPES, PROTOCOLS, SERVICES } from './numbers.ts';
import { hasPorts, isIcmp, parseIcmpType, protocolNumber } from './ports.ts';
import { type Spans, span, union } from './spans.ts';

/** The traffic that a caller means by `port` and `proto`. Without any field, it is all traffic. */
export interface Traffic {
  /** The fields that a rule needs to match it. */
  fields: { macro?: string; proto?: string; dport?: string; 'icmp-type'?: string };
  /** The packets that it stands for, to be judged one by one. It is empty for all traffic. */
  services: Service[];
  /** Such as `tcp/80,443`, `ping` or `all traffic`. */
  text: string;
}

/** Proxmox's limit for `source` and `dest`. */
const MOST_CHARACTERS = 512;

/** This is iptables' limit, for which a range counts twice. */
const MOST_PORTS = 15;

const PROTOCOL_SYNONYMS = new Map([
  ['ping', 'icmp'],
  ['icmp6', 'icmpv6'],
  ['ipv6-icmp', 'icmpv6'],
]);

const PORT_FORMS =
  'Give a port such as 443, a list such as 80,443, a range such as 8000-8100, or a name such as https.';

function refuse(message: string): never {
  throw new Failure('invalid_input', message);
}

/** Evens out what pasting brings along: wide digits, dashes of any length, and spaces around separators. */
function tidy(typed: string, what: string): string {
  if (typed.length > MOST_CHARACTERS) refuse(`the ${what} is longer than ${MOST_CHARACTERS} characters.`);
  return typed
    .normalize('NFKC')
    .replace(/[\u200b-\u200d\ufeff]/g, '')
    .replace(/[\u2010-\u2015\u2212]/g, '-')
    .trim()
    .replace(/\s*([-/])\s*/g, '$1');
}

function itemsOf(text: string): string[] {
  return text.split(/[\s,;]+/).filter(Boolean);
}

function protocolNamed(text: string): string | undefined {
  const number = protocolNumber(PROTOCOL_SYNONYMS.get(text) ?? text);
  if (!number) return undefined;
  return [...PROTOCOLS].find(([, each]) => each === number)?.[0] ?? String(number);
}

function meansAll(text: string): boolean {
  return /^(|any|all|\*)$/.test(text);
}

/** Reads a protocol's name or number, and gives its name. Gives `undefined` for `any`. */
function parseProtocolInput(typed: string): string | undefined {
  const text = tidy(typed, 'protocol').toLowerCase();
  if (meansAll(text)) return undefined;
  if (/^(both|(tcp|udp)\W+(and )?(tcp|udp))$/.test(text)) refuse('a rule has one protocol. Make one call for each.');
  return (
    protocolNamed(text) ??
    refuse(
      `${quote(typed)} is not a protocol. Give one, such as tcp, udp or icmp, or its number.${didYouMean(text, PROTOCOLS.keys())}`,
    )
  );
}

function portsOf(item: string, proto: string): Spans {
  const [, first, last = first] = /^(\d+)(?:(?:[-:]|\.\.)(\d+))?$/.exec(item) ?? [];
  if (first === undefined) {
    const parts = servicesOf(item, 4)?.filter((part) => part.proto === proto && !part.sport) ?? [];
    const named = parts.flatMap(({ dport }) => dport?.split(',') ?? []).map((each) => portsOf(each, proto));
    if (named.length > 0) return union(named);
    const port = SERVICES.get(item)?.[0];
    if (port) return span(port);
    if (item === 'ping' || macroNamed(item)) refuse(`${item} has no ${proto} port. Give it alone, and without proto.`);
    const names = [...SERVICES.keys(), ...MACRO_NAMES.map((name) => name.toLowerCase())];
    refuse(`${quote(item)} is not a port or a known service. ${PORT_FORMS}${didYouMean(item, names)}`);
  }
  // `8,080` is more likely 8080 than the ports 8 and 80.
  if (/^0\d/.test(first))
    refuse(`${quote(item)} has a leading zero. Write a port without one, and without a separator.`);
  const [from, to] = [Number(first), Number(last)];
  if ([from, to].some((port) => port < 1 || port > 65_535)) refuse(`${quote(item)} is outside the ports 1 to 65535.`);
  if (from > to) refuse(`the range ${item} runs backwards. Did you mean ${to}-${from}?`);
  return span(from, to);
}

function portList(items: readonly string[], proto: string): string {
  // Neighbours stay apart, so that a rule reads as it was typed.
  const spans = items.flatMap((item) => portsOf(item, proto)).sort(([a], [b]) => Number(a - b));
  const list = [...new Set(spans.map(([first, last]) => (first === last ? `${first}` : `${first}:${last}`)))].join(',');
  if (list.split(/[,:]/).length > MOST_PORTS)
    refuse(`a rule holds at most ${MOST_PORTS} ports, and a range counts as two. Split the list over several calls.`);
  return list;
}

function ofService(proto: string, dport?: string): Traffic {
  return { fields: { proto, dport }, services: [{ proto, dport }], text: dport ? `${proto}/${dport}` : proto };
}

function ofMacro(macro: string): Traffic {
  const inV4 = servicesOf(macro, 4) ?? [];
  const services = inV4.length > 0 ? inV4 : (servicesOf(macro, 6) ?? []);
  const [only] = services;
  if (only && services.length === 1 && !only.sport && !isIcmp(only.proto)) return ofService(only.proto, only.dport);
  return { fields: { macro }, services, text: macro.toLowerCase() };
}

function ofIcmp(proto: string, typed: string): Traffic {
  const types = proto === 'icmp' ? ICMP_TYPES : ICMPV6_TYPES;
  const wanted = typed === 'ping' ? 'echo-request' : typed;
  const name = [...types].find(
    ([each, [type, code]]) => each.toLowerCase() === wanted || (code === undefined && String(type) === wanted),
  )?.[0];
  if (!name || !parseIcmpType(name, proto))
    refuse(
      `${proto} has no ports, and ${quote(typed)} is not one of its types. Omit port, or give a type such as echo-request.`,
    );
  return { fields: { proto, 'icmp-type': name }, services: [{ proto, dport: name }], text: `${proto}/${name}` };
}

/** Takes the protocols out of `443/tcp`, `tcp/443`, `tcp:443` and `tcp 443`. */
function splitProtocols(text: string): { items: string[]; protocols: string[] } {
  const words = itemsOf(text.replaceAll('/', ' ').replace(/\b(tcp|udp|sctp):/g, '$1 '));
  const isProtocol = (word: string): boolean => /^[a-z]/.test(word) && !macroNamed(word) && !!protocolNamed(word);
  const marked = itemsOf(text).map((item) => /\/[a-z]/.test(item));
  if (marked.includes(true) && !marked.at(-1))
    refuse(`${quote(text)} gives a protocol for only some of its ports. Make one call for each protocol.`);
  if (/\/(\d|$)/.test(text.replace(/[a-z][a-z\d]*\/(?=\d)/g, '')) || text.startsWith('/'))
    refuse(`${quote(text)} is not a port. ${PORT_FORMS}`);
  return {
    items: words.filter((word) => !isProtocol(word)),
    protocols: words.filter(isProtocol).flatMap((word) => protocolNamed(word) ?? []),
  };
}

/** The protocol of a name that is not served over TCP, such as `ntp`. */
function usualProtocol(item: string): string {
  const protocols = servicesOf(item, 4)?.map(({ proto }) => proto) ?? SERVICES.get(item)?.slice(1) ?? [];
  return protocols.includes('udp') && !protocols.includes('tcp') ? 'udp' : 'tcp';
}

/** Reads `port` and `proto` as people type them. A number without a protocol is TCP. */
export function parseTraffic(port: string | number | undefined, proto?: string): Traffic {
  const text = tidy(String(port ?? ''), 'port').toLowerCase();
  const { items, protocols } = splitProtocols(meansAll(text) ? '' : text.replace(/(?<=\d)\s*:\s*(?=\d)/g, ':'));
  if (!meansAll(text) && items.length + protocols.length === 0) refuse(`${quote(port)} is not a port. ${PORT_FORMS}`);
  // The macro covers both IP versions.
  if (/^(ping,(icmp|ping)?|,ping)$/.test(`${text},${proto?.trim().toLowerCase() ?? ''}`)) return ofMacro('Ping');
  const [given, other] = new Set([...protocols, parseProtocolInput(proto ?? '')].filter((each) => each !== undefined));
  if (other) refuse(`both ${given} and ${other} are given. Make one call for each protocol.`);
  const [first] = items;
  if (!first) return given ? ofService(given) : { fields: {}, services: [], text: 'all traffic' };
  if (given && isIcmp(given)) return ofIcmp(given, items.join(','));
  if (given && !hasPorts(given)) refuse(`${given} has no ports. Omit port, or give tcp or udp.`);
  if (given) return ofService(given, portList(items, given));
  const macro = items.length === 1 && macroNamed(first === 'domain' ? 'dns' : first);
  if (macro) return ofMacro(macro);
  const [usual = 'tcp', second] = new Set(items.map(usualProtocol));
  const spansBoth = (item: string): boolean => new Set(servicesOf(item, 4)?.map((part) => part.proto)).size > 1;
  if (second || items.some(spansBoth))
    refuse(`${quote(port)} spans more than one protocol. Give proto, or make one call for each service.`);
  return ofService(usual, portList(items, usual));
}

/** Addresses as a rule spells them. */
export interface AddressInput {
  text: string;
  family: Family;
  /** Whether it is one address. */
  isSingle: boolean;
}

function networkOf(item: string, meansMachine = false): string {
  const [written = '', mask, ...extra] = item.replace(/^\[([^\]]*)\]/, '$1').split('/');
  const bits = mask?.includes('.') ? parseNetwork(mask)?.address.toString(2).padStart(32, '0') : undefined;
  const length = bits && /^1*0*$/.test(bits) ? bits.replaceAll('0', '').length : mask;
  const network = extra.length === 0 && parseNetwork(length === undefined ? written : `${written}/${length}`);
  if (!network) {
    if (/^[\d.]+$/.test(written) && /(^|\.)0\d/.test(written))
      refuse(`${quote(item)} has a leading zero, which some programs read as octal. Write it without.`);
    if (/^([\d.]+|\[.*\]):\d+$/.test(item))
      refuse(`${quote(item)} holds a port. Give the address alone, and the port as port.`);
    refuse(
      `${quote(item)} is not an address. Give one such as 10.0.0.5, a network such as 10.0.0.0/24, or a range such as 10.0.0.5-10.0.0.9.`,
    );
  }
  if (network.address !== network.first && meansMachine) return formatAddress(network.address, network.family);
  if (network.address !== network.first)
    refuse(
      `${item} could mean the address ${formatAddress(network.address, network.family)} or the network ${formatNetwork(network)}. Give one of the two.`,
    );
  return formatNetwork(network);
}

/** Whether the text is meant as addresses, valid or not, and not as a name or a guest's id. */
export function looksLikeAddress(typed: string): boolean {
  return /^(\d+\.\d+\.|\[?[\da-f]{0,4}:[\da-f]{0,4}:)/i.test(typed.normalize('NFKC').trim());
}

/** Reads an address, a network, a range or a list as people type it. With `meansMachine`, 10.0.0.5/24 is 10.0.0.5. */
export function parseAddressInput(typed: string, { meansMachine = false } = {}): AddressInput {
  const items = itemsOf(tidy(typed, 'address'));
  if (items.length === 0) refuse('the address is empty. Give one such as 10.0.0.5, or a network such as 10.0.0.0/24.');
  const isRange = (item: string): boolean => /^[\da-f.:]+-[\da-f.:]+$/i.test(item);
  if (items.length > 1 && items.some(isRange))
    refuse('a range cannot be part of a list. Make a call of its own for it.');
  const spelled = items.map((item) =>
    (isRange(item) ? item.split('-') : [item]).map((each) => networkOf(each, meansMachine)).join('-'),
  );
  const text = [...new Set(spelled)].join(',');
  const parsed = parseAddresses(text);
  if (!parsed) {
    const families = new Set(text.split(/[,-]/).map((each) => parseNetwork(each)?.family));
    refuse(
      families.size > 1
        ? `${quote(typed)} mixes IPv4 and IPv6. Make one call for each.`
        : `the range ${text} runs backwards. Put the lower address first.`,
    );
  }
  return { text, family: parsed.family, isSingle: parseNetwork(text)?.prefix === BITS[parsed.family] };
}
