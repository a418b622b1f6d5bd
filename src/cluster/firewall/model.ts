import { Failure } from '../../core/errors.ts';
import type { Alias, FirewallOptions, FirewallRule, IpsetEntry } from '../../pve/api/firewall.ts';
import { type GuestConfig, numbered } from '../../pve/guest-config.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { isTrue } from '../../pve/values.ts';

/** A part of a config, or why it could not be read. */
export type Part<T> = T | Failure;

export type Direction = 'in' | 'out';

export type Action = 'ACCEPT' | 'DROP' | 'REJECT';

interface Ruleset {
  options: Part<FirewallOptions>;
  /** The order of the array decides. A rule's `pos` only names it. */
  rules: Part<readonly FirewallRule[]>;
}

export interface AddressBook {
  aliases: Part<readonly Alias[]>;
  ipsets: Part<ReadonlyMap<string, Part<readonly IpsetEntry[]>>>;
}

export interface ClusterFirewall extends Ruleset, AddressBook {
  groups: Part<ReadonlyMap<string, Part<readonly FirewallRule[]>>>;
}

export interface NodeFirewall extends Ruleset {
  node: string;
  /** The subnet of the node's own address, which counts unless the alias `local_network` replaces it. */
  localNetwork: Part<string>;
  /** For each link to each other node, the address or host name at both ends. */
  corosync: Part<readonly { local: string; peer: string }[]>;
}

export interface Nic {
  /** Such as `net0`. */
  key: string;
  firewall: boolean;
  bridge?: string;
  /** Default: it may, unless the bridge has a name such as `vmbr0`. */
  mayBeOnVnet?: boolean;
  mac?: string;
  /** A container's static addresses, without a prefix. Proxmox does not know a VM's. */
  addresses: readonly string[];
}

export interface GuestFirewall extends Ruleset, AddressBook {
  guest: GuestAddress;
  nics: Part<readonly Nic[]>;
}

/** All that decides about a node's own traffic. */
export interface HostConfig {
  cluster: ClusterFirewall;
  node: NodeFirewall;
}

/** All that decides about a guest's traffic. `node` is the one that it runs on. */
export interface GuestFirewallConfig extends HostConfig {
  guest: GuestFirewall;
}

export function known<T>(part: Part<T>): T | undefined {
  return part instanceof Failure ? undefined : part;
}

export function nicsOf(config: GuestConfig): Nic[] {
  return numbered(config, 'net').map(([key, nic]) => ({
    key,
    firewall: isTrue(nic.get('firewall')),
    bridge: nic.get('bridge'),
    mac: [...nic.values()].find((value) => /^([\da-f]{2}:){5}[\da-f]{2}$/i.test(value)),
    addresses: ['ip', 'ip6'].flatMap((name) => /^[\da-f]*[.:][\da-f.:]+/i.exec(nic.get(name) ?? '')?.[0] ?? []),
  }));
}

/** A node's switch is on unless it is set to 0, while the cluster's and a guest's are off unless they are set. */
export function isSwitchedOn(owner: 'cluster' | 'node' | 'guest', { enable }: FirewallOptions): boolean {
  return (enable ?? Number(owner === 'node')) > 0;
}

/** Whether the cluster's switch is on for a trial. Proxmox itself reports it as 0 once the 60 s are over. */
export function isOnTrial({ enable = 0 }: FirewallOptions): boolean {
  return enable > 1;
}

export function toAction(text: string): Action | undefined {
  return text === 'ACCEPT' || text === 'DROP' || text === 'REJECT' ? text : undefined;
}

export function policyOf(options: FirewallOptions, direction: Direction): Action | undefined {
  return toAction(options[`policy_${direction}`] ?? (direction === 'in' ? 'DROP' : 'ACCEPT'));
}
