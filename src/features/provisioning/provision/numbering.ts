import { isIP } from 'node:net';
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

function checkGateway(gateway: string, addresses: readonly string[]): void {
  if (!parseAddress(gateway))
    throw new Failure('invalid_input', `gateway ${quote(gateway)} is not an address such as 192.0.2.1.`);
  if (addresses.length === 0 || addresses.some((cidr) => isIP(hostOf(cidr)) !== isIP(gateway)))
    throw new Failure(
      'invalid_input',
      `gateway needs a static IPv${isIP(gateway)} address in ip. Give one, or omit gateway.`,
    );
  if (addresses.some((cidr) => hostOf(cidr) === hostOf(gateway)))
    throw new Failure('invalid_input', `a guest would get the gateway's address ${gateway}. Give another ip.`);
}

/** Each guest's `ip`: counted up from one address, or as listed. Empty if none is given. */
export function numberAddresses({ ip, gateway }: { ip?: string; gateway?: string }, count: number): string[] {
  const listed = ip?.split(',').map((entry) => entry.trim()) ?? [];
  if (listed.length > 1 && listed.length !== count)
    throw new Failure(
      'invalid_input',
      `ip lists ${listed.length} addresses for ${plural(count, 'guest')}. Give one to count from, or as many as count.`,
    );
  const each = listed.length === 1 ? count : 1;
  const addresses = listed.flatMap((entry) =>
    /^dhcp$/i.test(entry) ? Array.from({ length: each }, () => 'dhcp') : rangeFrom(entry, each),
  );
  if (gateway) checkGateway(gateway, addresses);
  return addresses;
}
