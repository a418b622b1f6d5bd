import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { IpsetEntry } from '../../pve/api/firewall.ts';
import { everyAddress, type Family, type Network, parseAddresses, parseNetwork } from './addresses.ts';
import type { AddressBook, ClusterFirewall, NodeFirewall, Part } from './model.ts';
import { type Spans, subtract, union } from './spans.ts';

/** Where the names in a rule are looked up. The rules of hosts and of groups have no `guest`. */
export interface Names {
  cluster: ClusterFirewall;
  node?: NodeFirewall;
  guest?: AddressBook;
}

/** The addresses that something stands for. `possible` is wider than `sure` only where there is a `doubt`. */
export interface AddressSet {
  sure: Spans;
  possible: Spans;
  doubt?: string;
}

type Member = Network & { nomatch?: boolean };

const REFERENCE = /^(\+?)(?:(dc|guest|sdn)\/)?([a-z][\w-]+)$/i;

export function couldNotRead(what: string, why: Failure): string {
  return `${what} could not be read (${why.message.replace(/\.$/, '')})`;
}

function exactly(spans: Spans): AddressSet {
  return { sure: spans, possible: spans };
}

function unsure(family: Family, doubt: string): AddressSet {
  return { sure: [], possible: everyAddress(family), doubt };
}

export function isReference(text: string): boolean {
  return REFERENCE.test(text);
}

function booksFor({ cluster, guest }: Names, scope: string | undefined): AddressBook[] {
  return [...(guest && (scope ?? 'guest') === 'guest' ? [guest] : []), ...((scope ?? 'dc') === 'dc' ? [cluster] : [])];
}

/** Gives an alias's address. The name's case does not matter, and without a scope the guest's alias wins. */
function findAlias(names: Names, reference: string): Part<string> | undefined {
  const [, , scope, name = ''] = REFERENCE.exec(reference) ?? [];
  for (const { aliases } of booksFor(names, scope)) {
    if (aliases instanceof Failure) return aliases;
    const alias = aliases.findLast((each) => each.name.toLowerCase() === name.toLowerCase());
    if (alias) return alias.cidr;
  }
  return undefined;
}

/** The alias `local_network`, or else the subnet of the node's own address. */
export function localNetworkOf({ cluster, node }: Names): Part<string> {
  return (
    findAlias({ cluster }, 'local_network') ??
    node?.localNetwork ??
    new Failure('failed', 'it differs from node to node.')
  );
}

/** The narrowest entry that holds an address decides, so a `nomatch` entry cuts a hole in a wider one. */
function findMembers(names: Names, entries: readonly IpsetEntry[], family: Family): AddressSet {
  const byPrefix = new Map<number, Map<bigint, Member>>();
  for (const { cidr, nomatch, errors } of entries) {
    const text = errors ? undefined : isReference(cidr) ? findAlias(names, cidr) : cidr;
    if (text === undefined) continue;
    if (text instanceof Failure) return unsure(family, couldNotRead(`the alias ${cidr}`, text));
    const network = parseNetwork(text);
    if (!network) return unsure(family, `an IP set holds ${quote(text)}, which we cannot read as an address`);
    if (network.family !== family) continue;
    if (network.prefix === 0) return unsure(family, `an IP set holds ${text}, which the kernel refuses to load`);
    const peers = byPrefix.get(network.prefix) ?? new Map<bigint, Member>();
    byPrefix.set(network.prefix, peers.set(network.first, { ...network, nomatch }));
  }
  let members: Spans = [];
  for (const [, peers] of [...byPrefix].sort(([a], [b]) => a - b)) {
    const spansOf = (isHole: boolean): Spans =>
      union([...peers.values()].filter(({ nomatch = false }) => nomatch === isHole).map(({ spans }) => spans));
    members = subtract(union([members, spansOf(false)]), spansOf(true));
  }
  return exactly(members);
}

const MEMBERS = { 4: new WeakMap<object, AddressSet>(), 6: new WeakMap<object, AddressSet>() };

/** A blacklist can have many thousands of entries, so a set that does not depend on aliases is worked out once. */
export function membersOf(names: Names, entries: readonly IpsetEntry[], family: Family): AddressSet {
  const remembered = MEMBERS[family].get(entries);
  if (remembered) return remembered;
  const members = findMembers(names, entries, family);
  if (!entries.some(({ cidr }) => isReference(cidr))) MEMBERS[family].set(entries, members);
  return members;
}

/** Proxmox adds the local network to the cluster's set `management`, also where a rule names that set. */
function withLocalNetwork(names: Names, entries: readonly IpsetEntry[], family: Family): AddressSet {
  const { cluster } = names;
  const local = localNetworkOf(names);
  if (!(local instanceof Failure)) return membersOf({ cluster }, [...entries, { cidr: local }], family);
  const { sure } = membersOf({ cluster }, entries, family);
  return { ...unsure(family, couldNotRead('the local network', local)), sure };
}

/** Gives the entries of a set, or `undefined` if there is none. Proxmox keeps the names in lower case. */
export function entriesOf({ ipsets }: AddressBook, name: string): Part<readonly IpsetEntry[]> | undefined {
  return ipsets instanceof Failure ? ipsets : ipsets.get(name);
}

/** The members of one of the cluster's sets that Proxmox uses by itself. */
export function standardSet(names: Names, name: 'management' | 'blacklist', family: Family): AddressSet {
  const entries = entriesOf(names.cluster, name) ?? [];
  if (entries instanceof Failure) return unsure(family, couldNotRead(`the IP set ${name}`, entries));
  if (name === 'management') return withLocalNetwork(names, entries, family);
  return membersOf({ cluster: names.cluster }, entries, family);
}

function resolveIpset(names: Names, reference: string, family: Family): AddressSet | undefined {
  const [, , scope, name = ''] = REFERENCE.exec(reference) ?? [];
  for (const book of booksFor(names, scope)) {
    const isShared = book === names.cluster;
    if (isShared && name === 'management') return standardSet(names, name, family);
    const entries = entriesOf(book, name);
    if (entries instanceof Failure) return unsure(family, couldNotRead(`the IP set ${reference}`, entries));
    if (entries) return membersOf(isShared ? { cluster: names.cluster } : names, entries, family);
  }
  // Proxmox reports an error for a name that is in no scope, so a rule without errors means one of SDN's sets.
  if ((scope ?? 'sdn') === 'sdn') return unsure(family, `no endpoint lists the members of SDN's IP set ${reference}`);
  return undefined;
}

/** Resolves a rule's `source` or `dest`. Gives `undefined` if it names an alias or IP set that does not exist. */
export function resolveAddresses(names: Names, text: string, family: Family): AddressSet | undefined {
  if (text.startsWith('+')) return resolveIpset(names, text, family);
  const written = isReference(text) ? findAlias(names, text) : text;
  if (written === undefined) return undefined;
  if (written instanceof Failure) return unsure(family, couldNotRead(`the alias ${text}`, written));
  const addresses = parseAddresses(written);
  if (!addresses) return unsure(family, `we cannot read ${quote(written)} as addresses`);
  return exactly(addresses.family === family ? addresses.spans : []);
}
