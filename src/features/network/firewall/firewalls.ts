import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import type { Family } from '../../../cluster/firewall/addresses.ts';
import { guestSteps } from '../../../cluster/firewall/guest-chain.ts';
import { hostSteps } from '../../../cluster/firewall/host-chain.ts';
import {
  type ClusterFirewall,
  type Direction,
  type GuestFirewall,
  isSwitchedOn,
  known,
  type NodeFirewall,
  type Part,
} from '../../../cluster/firewall/model.ts';
import {
  readClusterFirewall,
  readGuestFirewall,
  readNodeFirewall,
  unreadNodeFirewall,
} from '../../../cluster/firewall/read.ts';
import type { Configs } from '../../../cluster/firewall/rules.ts';
import type { Step } from '../../../cluster/firewall/steps.ts';
import { guestSummary, label } from '../../../cluster/guest.ts';
import { checkNode, readInventory, whyDead } from '../../../cluster/inventory.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { Failure } from '../../../core/errors.ts';
import type { FirewallOptions, FirewallRule, RuleFields } from '../../../pve/api/firewall.ts';

export const owner = z.discriminatedUnion('kind', [
  z.object({ kind: z.literal('cluster') }),
  z.object({ kind: z.literal('node'), node: z.string() }),
  z.object({ kind: z.literal('guest'), guest: guestSummary }),
]);

/** Whose firewall a call edits. */
export type Owner = z.infer<typeof owner>;

/** An owner's firewall, with the others that decide together with it. */
export interface Firewalls {
  owner: Owner;
  cluster: ClusterFirewall;
  /** All nodes, or for a guest its own. */
  nodes: NodeFirewall[];
  guest?: GuestFirewall;
}

/** One place where the owner's rules filter: a node, or a guest's NIC. */
export interface Place {
  name: string;
  configs: Configs;
  steps: (direction: Direction, family: Family, iface?: string) => Step[];
}

export function nameOf(whose: Owner): string {
  return whose.kind === 'guest' ? label(whose.guest) : whose.kind === 'node' ? `node ${whose.node}` : 'the cluster';
}

export function keyOf(whose: Owner): string {
  return whose.kind === 'guest' ? String(whose.guest.vmid) : whose.kind === 'node' ? whose.node : '/';
}

export function vmidOf(whose: Owner): number | undefined {
  return whose.kind === 'guest' ? whose.guest.vmid : undefined;
}

/** Writes out a call of this tool for an owner. */
export function callFor(whose: Owner, action: string, args: object = {}): string {
  const vmid = vmidOf(whose)?.toString();
  return `pve_firewall ${JSON.stringify({ action, vmid, node: whose.kind === 'node' ? whose.node : undefined, ...args })}`;
}

const clusterReads = new WeakMap<object, Promise<ClusterFirewall>>();

/** Guests that give the same `batch` share one reading of the cluster's firewall. */
export async function readFirewalls(context: Context, whose: Owner, batch: object = context): Promise<Firewalls> {
  const { api } = context;
  if (whose.kind === 'guest') {
    const shared = clusterReads.get(batch) ?? readClusterFirewall(api);
    clusterReads.set(batch, shared);
    const [cluster, node, guest] = await Promise.all([
      shared,
      readNodeFirewall(api, whose.guest.node),
      readGuestFirewall(api, whose.guest),
    ]);
    return { owner: whose, cluster, nodes: [node], guest };
  }
  const inventory = await readInventory(context, { ask: 'none' });
  if (whose.kind === 'node') checkNode(inventory, whose.node);
  const readNode = async ({ node }: { node: string }): Promise<NodeFirewall> => {
    const silence = whyDead(inventory, node);
    if (!silence) return readNodeFirewall(api, node);
    return unreadNodeFirewall(node, new Failure('unreachable', `node ${node} ${silence}.`));
  };
  const [cluster, nodes] = await Promise.all([readClusterFirewall(api), mapLimited(inventory.nodes, 4, readNode)]);
  return { owner: whose, cluster, nodes };
}

export function required<T>(part: Part<T>): T {
  if (part instanceof Failure) throw part;
  return part;
}

interface Ruleset {
  options: FirewallOptions;
  rules: readonly FirewallRule[];
}

/** Refuses if the owner's own config could not be read. */
export function ownRuleset({ owner: whose, cluster, nodes, guest }: Firewalls): Ruleset {
  const own = guest ?? nodes.find(({ node }) => whose.kind === 'node' && node === whose.node) ?? cluster;
  return { options: required(own.options), rules: required(own.rules) };
}

function withOwn(firewalls: Firewalls, change: Partial<Ruleset>): Firewalls {
  const { owner: whose, cluster, nodes, guest } = firewalls;
  if (guest) return { ...firewalls, guest: { ...guest, ...change } };
  if (whose.kind !== 'node') return { ...firewalls, cluster: { ...cluster, ...change } };
  return { ...firewalls, nodes: nodes.map((each) => (each.node === whose.node ? { ...each, ...change } : each)) };
}

export function withRules(firewalls: Firewalls, rules: readonly RuleFields[]): Firewalls {
  return withOwn(firewalls, { rules: rules.map((rule, pos) => ({ ...rule, pos })) });
}

export function withSwitch(firewalls: Firewalls, enable: number | undefined): Firewalls {
  return withOwn(firewalls, { options: { ...ownRuleset(firewalls).options, enable } });
}

export function withFilteredNics(firewalls: Firewalls): Firewalls {
  const { guest } = firewalls;
  const nics = guest && known(guest.nics)?.map((nic) => ({ ...nic, firewall: true }));
  return guest && nics ? { ...firewalls, guest: { ...guest, nics } } : firewalls;
}

/** The firewalls as they would be with every switch on. */
export function switchedOn(firewalls: Firewalls): Firewalls {
  const on = <T extends { options: Part<FirewallOptions> }>(each: T): T =>
    each.options instanceof Failure ? each : { ...each, options: { ...each.options, enable: 1 } };
  const { cluster, nodes, guest } = withFilteredNics(firewalls);
  return { ...firewalls, cluster: on(cluster), nodes: nodes.map(on), guest: guest && on(guest) };
}

export function placeOfNode(cluster: ClusterFirewall, node: NodeFirewall): Place {
  return {
    name: node.node,
    configs: { cluster, node },
    steps: (direction, family, iface) => hostSteps({ cluster, node, direction, family, iface }),
  };
}

export function placesOf({ owner: whose, cluster, nodes, guest }: Firewalls): Place[] {
  const own = nodes.filter(({ node }) => whose.kind !== 'node' || node === whose.node);
  if (!guest) return own.map((node) => placeOfNode(cluster, node));
  const keys = known(guest.nics)?.map(({ key }) => key) ?? [];
  return own.flatMap((node) =>
    (keys.length > 0 ? keys : ['net0']).map((iface) => ({
      name: iface,
      configs: { cluster, node, guest },
      steps: (direction, family) => guestSteps({ cluster, node, guest, direction, family, iface }),
    })),
  );
}

/** Each switch that keeps the owner's rules out of force, with the call that turns it on. */
export function switchesOff({ owner: whose, cluster, nodes, guest }: Firewalls): string[] {
  const isOff = (kind: Owner['kind'], options: Part<FirewallOptions>): boolean =>
    !(options instanceof Failure) && !isSwitchedOn(kind, options);
  const off = (each: Owner, what = `the firewall of ${nameOf(each)} is off`): string =>
    `${what} (${callFor(each, 'enable')} turns it on)`;
  const open = (guest && known(guest.nics)?.flatMap(({ key, firewall }) => (firewall ? [] : key))) ?? [];
  const ownNodes = guest ? [] : nodes.filter(({ node }) => whose.kind !== 'node' || node === whose.node);
  const unfiltered = open.length > 0 ? [off(whose, `firewall=1 is missing on ${open.join(', ')}`)] : [];
  return [
    ...(isOff('cluster', cluster.options) ? [off({ kind: 'cluster' })] : []),
    ...ownNodes.flatMap(({ node, options }) => (isOff('node', options) ? off({ kind: 'node', node }) : [])),
    ...(guest && isOff('guest', guest.options) ? [off(whose)] : unfiltered),
  ];
}
