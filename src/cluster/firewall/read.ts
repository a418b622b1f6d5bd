import { mapLimited } from '../../core/concurrency.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { getClusterStatus } from '../../pve/api/cluster.ts';
import { getVoters } from '../../pve/api/corosync.ts';
import {
  type FirewallOwner,
  getAliases,
  getFirewallOptions,
  getFirewallRules,
  getGroupNames,
  getGroupRules,
  getIpset,
  getIpsetNames,
} from '../../pve/api/firewall.ts';
import { getGuestConfig } from '../../pve/api/guests.ts';
import type { Reader } from '../../pve/api/reader.ts';
import type { GuestConfig } from '../../pve/guest-config.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { describeEdits, readRunningInterfaces } from '../running-network.ts';
import { formatNetwork, parseNetwork } from './addresses.ts';
import {
  type AddressBook,
  type ClusterFirewall,
  type GuestFirewall,
  type NodeFirewall,
  nicsOf,
  type Part,
} from './model.ts';

// No reader here fails. Each part that cannot be read holds its `Failure`.

async function readEach<T>(
  listing: Promise<string[]>,
  read: (name: string) => Promise<T>,
): Promise<Part<Map<string, Part<T>>>> {
  const names = await attempt(listing);
  if (names instanceof Failure) return names;
  return new Map(await mapLimited(names, 8, async (name) => [name, await attempt(read(name))] as const));
}

async function readRuleset(api: Reader, owner: FirewallOwner): Promise<Pick<NodeFirewall, 'options' | 'rules'>> {
  const [options, rules] = await Promise.all([
    attempt(getFirewallOptions(api, owner)),
    attempt(getFirewallRules(api, owner)),
  ]);
  return { options, rules };
}

async function readAddressBook(api: Reader, owner: FirewallOwner): Promise<AddressBook> {
  const [aliases, ipsets] = await Promise.all([
    attempt(getAliases(api, owner)),
    readEach(getIpsetNames(api, owner), (name) => getIpset(api, owner, name)),
  ]);
  return { aliases, ipsets };
}

export async function readClusterFirewall(api: Reader): Promise<ClusterFirewall> {
  const [ruleset, book, groups] = await Promise.all([
    readRuleset(api, { kind: 'cluster' }),
    readAddressBook(api, { kind: 'cluster' }),
    readEach(getGroupNames(api), (name) => getGroupRules(api, name)),
  ]);
  return { ...ruleset, ...book, groups };
}

/** No endpoint gives the subnet that Proxmox has detected, so it is taken from the interface with the node's address. */
async function readLocalNetwork(api: Reader, node: string): Promise<string> {
  const [members, interfaces] = await Promise.all([getClusterStatus(api), readRunningInterfaces(api, node)]);
  const own = parseNetwork(members.find(({ type, name }) => type === 'node' && name === node)?.ip ?? '');
  const settled = interfaces.filter(({ edited }) => !edited?.includes('addresses'));
  const subnet = settled
    .flatMap(({ cidr, cidr6 }) => [parseNetwork(cidr ?? ''), parseNetwork(cidr6 ?? '')])
    .find((network) => own && network?.family === own.family && network.address === own.address);
  if (!subnet && settled.length < interfaces.length) throw new Failure('conflict', describeEdits(node));
  if (!subnet) throw new Failure('failed', `no interface that ${node} lists has the node's own address.`);
  return formatNetwork(subnet);
}

async function readCorosyncLinks(api: Reader, node: string): Promise<{ local: string; peer: string }[]> {
  const voters = await getVoters(api);
  const own = [...(voters.find((voter) => voter.node === node)?.rings ?? [])];
  return voters
    .filter((voter) => voter.node !== node)
    .flatMap(({ rings }) =>
      own.flatMap(([ring, local]) => {
        const peer = rings.get(ring);
        return peer ? [{ local, peer }] : [];
      }),
    );
}

export async function readNodeFirewall(api: Reader, node: string): Promise<NodeFirewall> {
  const [ruleset, localNetwork, corosync] = await Promise.all([
    readRuleset(api, { kind: 'node', node }),
    attempt(readLocalNetwork(api, node)),
    attempt(readCorosyncLinks(api, node)),
  ]);
  return { node, ...ruleset, localNetwork, corosync };
}

/** Stands for a node that is known not to answer, and so is not asked. */
export function unreadNodeFirewall(node: string, why: Failure): NodeFirewall {
  return { node, options: why, rules: why, localNetwork: why, corosync: why };
}

/** Pass the guest's `config` if it has been read already. */
export async function readGuestFirewall(
  api: Reader,
  { vmid, node, type }: GuestAddress,
  config?: GuestConfig,
): Promise<GuestFirewall> {
  const guest = { vmid, node, type };
  const [ruleset, book, current] = await Promise.all([
    readRuleset(api, { kind: 'guest', guest }),
    readAddressBook(api, { kind: 'guest', guest }),
    config ?? attempt(getGuestConfig(api, guest, { current: true })),
  ]);
  return { guest, ...ruleset, ...book, nics: current instanceof Failure ? current : nicsOf(current) };
}

/** Stands for a guest whose node is known not to answer. */
export function unreadGuestFirewall({ vmid, node, type }: GuestAddress, why: Failure): GuestFirewall {
  return { guest: { vmid, node, type }, options: why, rules: why, aliases: why, ipsets: why, nics: why };
}
