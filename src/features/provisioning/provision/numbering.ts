import { isIP } from 'node:net';
import { plainText } from '../../../core/amounts.ts';
import { Failure } from '../../../core/errors.ts';
import { plural, quote } from '../../../core/text.ts';

/** `web` gives `web-1`, `web-2`, and `web.lan` gives `web-1.lan`. One guest keeps the name. */
export function numberNames(name: string, count: number): string[] {
  if (count === 1) return [name];
  return Array.from({ length: count }, (_, index) => name.replace(/^[^.]*/, (host) => `${host}-${index + 1}`));
}

interface Address {
  bits: 32 | 128;
  value: bigint;
}

function parseAddress(text: string): Address | undefined {
  const join = (parts: number[], width: bigint): bigint =>
    parts.reduce((sum, part) => (sum << width) + BigInt(part), 0n);
  if (isIP(text) === 4) return { bits: 32, value: join(text.split('.').map(Number), 8n) };
  if (isIP(text) !== 6 || /[.%]/.test(text)) return undefined;
  const [head = [], tail = []] = text.split('::').map((half) => half.split(':').filter(Boolean));
  const groups = [...head, ...Array.from({ length: 8 - head.length - tail.length }, () => '0'), ...tail];
  return {
    bits: 128,
    value: join(
      groups.map((group) => Number.parseInt(group, 16)),
      16n,
    ),
  };
}

function formatAddress({ bits, value }: Address): string {
  const split = (count: number, width: number): bigint[] =>
    Array.from({ length: count }, (_, index) => BigInt.asUintN(width, value >> BigInt(width * (count - 1 - index))));
  if (bits === 32) return split(4, 8).join('.');
  const groups = split(8, 16).map((group) => group.toString(16));
  // `URL` shortens an IPv6 address to its canonical form.
  return new URL(`http://[${groups.join(':')}]`).hostname.slice(1, -1);
}

/** An address without its prefix, in the one spelling by which addresses are compared. */
export function hostOf(cidr: string): string {
  const [host = ''] = cidr.split('/');
  const address = parseAddress(host);
  return address ? formatAddress(address) : host;
}

/** `count` addresses from `cidr` on, all of them hosts of its subnet. */
function rangeFrom(cidr: string, count: number): string[] {
  const [, host = '', prefix] = /^(.+)\/([1-9]\d{0,2})$/.exec(cidr) ?? [];
  const first = parseAddress(host);
  if (!first || Number(prefix) > first.bits)
    throw new Failure(
      'invalid_input',
      `ip ${quote(cidr)} is not dhcp, or an address with its prefix such as 192.0.2.10/24.`,
    );
  const size = 1n << BigInt(first.bits - Number(prefix));
  const network = first.value - (first.value % size);
  // A point-to-point subnet has no network and broadcast addresses.
  const spare = size > 2n ? 1n : 0n;
  const [lowest, highest] = [network + spare, network + size - 1n - (first.bits === 32 ? spare : 0n)];
  if (first.value < lowest || first.value > highest)
    throw new Failure('invalid_input', `ip ${cidr} is its subnet's network or broadcast address. Give a host's.`);
  if (first.value + BigInt(count - 1) > highest)
    throw new Failure(
      'invalid_input',
      `${count} addresses from ${cidr} run past the subnet, which ends at ${formatAddress({ ...first, value: highest })}. Start lower, or list them.`,
    );
  return Array.from(
    { length: count },
    (_, index) => `${formatAddress({ ...first, value: first.value + BigInt(index) })}/${prefix}`,
  );
}

/**
 * Whether the gateway is in the subnet. A /32 or /128 address and a link-local gateway are routed by link, and pass.
 */
export function isReachable(gateway: string, cidr: string): boolean {
  const [host = '', prefix] = cidr.split('/');
  const [own, router] = [parseAddress(host), parseAddress(gateway)];
  if (!own || !router || !/^\d+$/.test(prefix ?? '') || /^(fe80:|169\.254\.)/i.test(gateway)) return true;
  const hostBits = BigInt(own.bits - Number(prefix));
  return hostBits === 0n || own.value >> hostBits === router.value >> hostBits;
}

/** The entries of a list of addresses. A netmask such as `/255.255.255.0` becomes its prefix. */
export function entriesOf(list = ''): string[] {
  const prefixOf = (netmask: string): string => {
    const bits = parseAddress(netmask)?.value.toString(2) ?? '';
    return bits.length === 32 && /^1+0*$/.test(bits) ? String(bits.lastIndexOf('1') + 1) : netmask;
  };
  return plainText(list)
    .toLowerCase()
    .replace(/ ?\/ ?/g, '/')
    .split(/[,; ]/)
    .flatMap((entry) => entry.replace(/(?<=\.\d+\/)255\.[\d.]+$/, prefixOf) || []);
}

/** `auto` is IPv6's SLAAC, and `dhcp` is for IPv4. */
export function isSix(entry: string): boolean {
  return entry.includes(':') || entry === 'auto';
}

function checkGateways(gateways: readonly string[], guests: readonly string[][]): void {
  for (const gateway of gateways) {
    if (!parseAddress(gateway))
      throw new Failure('invalid_input', `gateway ${quote(gateway)} is not an address such as 192.0.2.1.`);
    const family = isIP(gateway);
    if (gateways.filter((other) => isIP(other) === family).length > 1)
      throw new Failure(
        'invalid_input',
        `gateway lists several IPv${family} addresses. Give one of each family at most.`,
      );
    if (guests.length === 0 || !guests.every((own) => own.some((cidr) => isIP(hostOf(cidr)) === family)))
      throw new Failure(
        'invalid_input',
        `gateway needs a static IPv${family} address in ip. Give one, or omit gateway.`,
      );
    if (guests.flat().some((cidr) => hostOf(cidr) === hostOf(gateway)))
      throw new Failure('invalid_input', `a guest would get the gateway's address ${gateway}. Give another ip.`);
  }
}

/** One entry for each guest: counted up from a single one, or as listed. */
function numberEntries(listed: readonly string[], count: number): string[] {
  if (listed.length > 1 && listed.length !== count)
    throw new Failure(
      'invalid_input',
      `ip lists ${listed.length} addresses for ${plural(count, 'guest')}. Give one to count from, or as many as count.`,
    );
  const each = listed.length === 1 ? count : 1;
  return listed.flatMap((entry) =>
    /^(dhcp|auto)$/.test(entry) ? Array.from({ length: each }, () => entry) : rangeFrom(entry, each),
  );
}

/**
 * Each guest's `ip`, with a comma between its IPv4 and IPv6 address if it has both. Empty if none is given. A comma
 * list as long as `count` has one address for each guest; otherwise each family is numbered by itself.
 */
export function numberAddresses({ ip, gateway }: { ip?: string; gateway?: string }, count: number): string[] {
  const listed = entriesOf(ip);
  if (ip && listed.length === 0)
    throw new Failure('invalid_input', `ip ${quote(ip)} lists no address. Give dhcp or an address, or omit ip.`);
  const isOneEach = listed.length === count && ip?.split(',').length === count;
  const families = isOneEach ? [listed] : [listed.filter((entry) => !isSix(entry)), listed.filter(isSix)];
  const numbered = families.map((entries) => numberEntries(entries, count));
  const guests = Array.from({ length: listed.length > 0 ? count : 0 }, (_, index) =>
    numbered.flatMap((entries) => entries[index] ?? []),
  );
  checkGateways(entriesOf(gateway), guests);
  return guests.map((own) => own.join());
}

/** Warnings about the guests' addresses, as `numberAddresses` gives them. */
export function doubtAddresses(guests: readonly string[], gateways: string | undefined): string[] {
  const cidrs = guests.flatMap((own) => entriesOf(own));
  const doubts = entriesOf(gateways).flatMap((gateway) => {
    const cutOff = cidrs.find((cidr) => isSix(cidr) === isSix(gateway) && !isReachable(gateway, cidr));
    return cutOff ? `the gateway ${gateway} is outside ${cutOff}, so the guest may have no default route.` : [];
  });
  if (cidrs.length === guests.length && new Set(cidrs.map(isSix)).size > 1)
    doubts.push(
      'ip has one address for each guest, so some get only IPv4 and others only IPv6. To give each guest both, put a space and no comma between the two.',
    );
  return doubts;
}
