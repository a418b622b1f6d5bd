import type { ClusterFirewall, GuestFirewall, NodeFirewall, Part } from '../../../../cluster/firewall/model.ts';
import { readClusterFirewall, readGuestFirewall, readNodeFirewall } from '../../../../cluster/firewall/read.ts';
import { askGuests, askNodes, warnOfGaps } from '../../../../cluster/gaps.ts';
import type { ListedGuest } from '../../../../cluster/inventory.ts';
import { Failure } from '../../../../core/errors.ts';
import { joinFirst } from '../../../../core/text.ts';
import { getFirewallOptions, getFirewallRules } from '../../../../pve/api/firewall.ts';
import { sharedRead } from '../checks/check.ts';
import { readConfigs } from './guests.ts';

/** The first part of a config that could not be read. */
function gapIn(...parts: Part<unknown>[]): Failure | undefined {
  return parts
    .flatMap((part): unknown[] => (part instanceof Map ? [...part.values()] : [part]))
    .find((part) => part instanceof Failure);
}

export const clusterFirewall = sharedRead(async (context): Promise<ClusterFirewall> => {
  const cluster = await readClusterFirewall(context.api);
  const gap = gapIn(cluster.options, cluster.rules, cluster.aliases, cluster.ipsets, cluster.groups);
  if (gap) context.warn(`the cluster's firewall could not be read: ${gap.message}`);
  return cluster;
});

/** A node's own firewall has no say in its guests' traffic, so a diagnosis of one guest reads none. */
export const nodeFirewalls = sharedRead(async (context, { live, guest }): Promise<NodeFirewall[]> => {
  if (guest) return [];
  const nodes = [
    ...(await askNodes(context, live, 'firewall', (node) => readNodeFirewall(context.api, node))).values(),
  ];
  const gaps = nodes.flatMap(({ node, options, rules }) => {
    const gap = gapIn(options, rules);
    return gap ? [[node, gap] as const] : [];
  });
  warnOfGaps(context, gaps, (names) => `the firewall of ${joinFirst(names)} could not be read`);
  return nodes;
});

/** The firewalls of the guests that have rules or are switched on. */
export const guestFirewalls = sharedRead(async (context, target): Promise<Map<ListedGuest, GuestFirewall>> => {
  const { api } = context;
  const configs = await readConfigs(context, target);
  const read = async (guest: ListedGuest): Promise<GuestFirewall | undefined> => {
    const owner = { kind: 'guest', guest } as const;
    const [options, rules] = await Promise.all([getFirewallOptions(api, owner), getFirewallRules(api, owner)]);
    return options.enable || rules.length > 0 ? readGuestFirewall(api, guest, configs.get(guest)) : undefined;
  };
  const scope = { inventory: target.inventory, guests: [...configs.keys()] };
  const found = [...(await askGuests(context, scope, 'firewall', read, target.deadline))].flatMap(
    ([guest, firewall]) => (firewall ? [[guest, firewall] as const] : []),
  );
  const gaps = found.flatMap(([{ vmid }, { options, rules, aliases, ipsets }]) => {
    const gap = gapIn(options, rules, aliases, ipsets);
    return gap ? [[vmid, gap] as const] : [];
  });
  warnOfGaps(context, gaps, (vmids) => `the firewall of ${joinFirst(vmids)} could not be read`);
  return new Map(found);
});
