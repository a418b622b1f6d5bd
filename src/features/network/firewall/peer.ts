import type { Context } from '../../../cluster/context.ts';
import { looksLikeAddress, parseAddressInput } from '../../../cluster/firewall/input.ts';
import { type AddressBook, known } from '../../../cluster/firewall/model.ts';
import { type GuestSummary, label, readConfig } from '../../../cluster/guest.ts';
import { readRankedAddresses } from '../../../cluster/guests/addresses.ts';
import { findGuest } from '../../../cluster/guests/find-guest.ts';
import { guestsNamed, readInventory } from '../../../cluster/inventory.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { didYouMean, quote } from '../../../core/text.ts';
import { agentEnabled, macsOf, staticAddressesOf } from '../../../pve/guest-config.ts';
import { type Firewalls, required } from './firewalls.ts';
import { readHostAddresses } from './vital-traffic.ts';

/** The other end of the traffic. */
export interface Peer {
  /** What a rule's `source` or `dest` holds. A rule cannot mix IP versions, so there may be two. None means anyone. */
  addresses: string[];
  /** The guest's id or the node's name, if the peer is one. */
  end?: string;
}

const NAME = /^(\+?)(?:(dc|guest)\/|(node):)?([\w.-]{1,128})$/i;

export function byFamily(addresses: readonly string[]): string[] {
  const distinct = [...new Set(addresses)];
  return [false, true].flatMap((isV6) => distinct.filter((each) => each.includes(':') === isV6).join(',') || []);
}

/** The addresses on a guest's NICs: those that its config gives, and those that it reports. */
export async function readGuestAddresses(
  context: Context,
  guest: GuestSummary,
): Promise<{ fixed: string[]; reported: string[] }> {
  const config = await readConfig(context, guest);
  const fixed = staticAddressesOf(config).map(({ cidr }) => cidr.replace(/\/.*/, ''));
  const canReport = guest.state === 'running' && (guest.type === 'container' || agentEnabled(config));
  const rows = canReport ? known(await attempt(readRankedAddresses(context, guest, macsOf(config)))) : [];
  return {
    fixed,
    reported: rows?.flatMap(({ address, nic }) => (nic && !fixed.includes(address) ? address : [])) ?? [],
  };
}

async function guestPeer(context: Context, reference: string): Promise<Peer> {
  const { guest } = await findGuest(context, reference);
  const { fixed, reported } = await readGuestAddresses(context, guest);
  if (fixed.length + reported.length === 0)
    throw new Failure(
      'conflict',
      `the address of the peer ${label(guest)} is not known: its config gives none, and the guest, which is ${guest.state}, reports none. Give its address as peer.`,
    );
  if (reported.length > 0)
    context.warn(
      `${reported.join(', ')} is what ${label(guest)} reports now, and is not in its config. A rule does not follow a guest to a new address.`,
    );
  return { addresses: byFamily([...fixed, ...reported]), end: String(guest.vmid) };
}

async function nodePeer(context: Context, node: string): Promise<Peer> {
  const addresses = await readHostAddresses(context, node);
  if (addresses.length === 0)
    throw new Failure('conflict', `the addresses of node ${node} could not be read. Give its address as peer.`);
  return { addresses: byFamily(addresses.map(({ address }) => address)), end: node };
}

/** How a rule would name each alias and IP set of a book. */
function referencesIn({ aliases, ipsets }: AddressBook, scope: string): string[] {
  return [
    ...(known(aliases) ?? []).map(({ name }) => `${scope}/${name.toLowerCase()}`),
    ...[...(known(ipsets)?.keys() ?? [])].map((name) => `+${scope}/${name}`),
  ];
}

/** Resolves what needs no look at the cluster, and refuses what can be no peer. */
export function literalPeer(typed = ''): Peer | undefined {
  const text = typed.trim();
  if (/^(|any|anyone|all|\*)$/i.test(text)) return { addresses: [] };
  if (looksLikeAddress(text)) return { addresses: [parseAddressInput(text).text] };
  if (NAME.test(text)) return undefined;
  throw new Failure(
    'invalid_input',
    `the peer ${quote(typed)} is not an address, a network, or the name of one guest, node, alias or IP set.`,
  );
}

export async function resolvePeer(context: Context, { cluster, guest }: Firewalls, typed = ''): Promise<Peer> {
  const literal = literalPeer(typed);
  if (literal) return literal;
  const [, plus, scope, asNode, name = ''] = NAME.exec(typed.trim().toLowerCase()) ?? [];
  const isBare = !plus && !scope && !asNode;
  if (isBare && /^\d+$/.test(name)) return guestPeer(context, name);

  const books = [...(guest ? referencesIn(guest, 'guest') : []), ...referencesIn(cluster, 'dc')];
  const named = books.filter((each) => !asNode && each.endsWith(`${scope ?? ''}/${name}`));
  // As in Proxmox, a guest's own name hides the cluster's.
  const alias = plus ? undefined : named.find((each) => !each.startsWith('+'));
  const ipset = named.find((each) => each.startsWith('+'));
  const inventory = await readInventory(context);
  const node = inventory.nodes.find((each) => !plus && !scope && each.node.toLowerCase() === name)?.node;
  const guests = isBare ? guestsNamed(inventory, name).map(({ vmid }) => String(vmid)) : [];
  const meanings = [alias, alias && scope ? undefined : ipset, node && `node:${node}`, ...guests].filter(Boolean);
  if (meanings.length > 1)
    throw new Failure('ambiguous', `the peer ${name} has several meanings. Give one of ${meanings.join(', ')}.`);
  const reference = alias ?? ipset;
  if (reference) return { addresses: [reference] };
  if (node) return nodePeer(context, node);
  if (guests[0]) return guestPeer(context, name);
  for (const part of [cluster.aliases, cluster.ipsets, guest?.aliases, guest?.ipsets]) required(part);
  const names = [
    ...books.map((each) => each.replace(/.*\//, '')),
    ...inventory.guests.flatMap((each) => each.name ?? []),
  ];
  throw new Failure(
    'not_found',
    `the peer ${quote(typed)} is no guest, node, alias or IP set that ${context.api.login} can see. A rule cannot hold a DNS name, so give such a peer's address.${didYouMean(name, [...names, ...inventory.nodes.map((each) => each.node)])}`,
  );
}
