import type { Context } from '../../../cluster/context.ts';
import type { ClusterFirewall, GuestFirewall, NodeFirewall, Part } from '../../../cluster/firewall/model.ts';
import {
  readClusterFirewall,
  readGuestFirewall,
  readNodeFirewall,
  unreadGuestFirewall,
  unreadNodeFirewall,
} from '../../../cluster/firewall/read.ts';
import { askGuests, fromNode, nodesOf, warnOfGaps, warnOfHiddenGuests } from '../../../cluster/gaps.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import type { Row } from '../../../cluster/survey/rows.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { getFirewallOptions, getFirewallRules } from '../../../pve/api/firewall.ts';
import { guestRows, hostRows } from './firewall-rows.ts';
import type { Listing } from './listing.ts';

const OWNER_COLUMNS = ['scope', 'vmid', 'name', 'node'];
const RULE_COLUMNS = [
  'type',
  'pos',
  'group',
  'direction',
  'action',
  'macro',
  'proto',
  'dport',
  'sport',
  'source',
  'dest',
];
const COLUMNS = [...OWNER_COLUMNS, ...RULE_COLUMNS, 'iface', 'in_force', 'why', 'comment'];

type Gap = readonly [what: string, why: Failure];

function gapsIn(parts: readonly (readonly [what: string, part: Part<unknown>])[]): Gap[] {
  return parts.filter((gap): gap is Gap => gap[1] instanceof Failure);
}

function clusterGaps({ options, rules, ipsets, groups }: ClusterFirewall, withRules: boolean): Gap[] {
  const owner = 'the cluster';
  const members = groups instanceof Failure ? [groups] : [...groups.values()];
  return gapsIn([options, ipsets, ...members, withRules && rules].map((part) => [owner, part]));
}

async function readNodes(context: Context, scope: Scope): Promise<NodeFirewall[]> {
  return Promise.all(
    nodesOf(scope).map(async (node) => {
      const read = await fromNode(scope.inventory, node, () => readNodeFirewall(context.api, node));
      return read instanceof Failure ? unreadNodeFirewall(node, read) : read;
    }),
  );
}

/** Most guests have no firewall of their own, which two requests can tell. */
async function hasFirewall({ api }: Context, guest: ListedGuest): Promise<boolean> {
  const owner = { kind: 'guest', guest } as const;
  const [{ enable }, rules] = await Promise.all([getFirewallOptions(api, owner), getFirewallRules(api, owner)]);
  return !!enable || rules.length > 0;
}

/** Without a selector, guests that have no firewall of their own are left out. */
async function readGuests(
  context: Context,
  scope: Scope,
): Promise<{ guests: [ListedGuest, GuestFirewall][]; gaps: Gap[] }> {
  const [answers] = await Promise.all([
    askGuests(context, scope, 'firewall rules', async (guest) =>
      scope.select || (await hasFirewall(context, guest)) ? readGuestFirewall(context.api, guest) : undefined,
    ),
    warnOfHiddenGuests(context),
  ]);
  const gaps = [...answers].flatMap(([{ vmid }, firewall]) =>
    gapsIn(
      [firewall?.options, firewall?.rules, firewall?.ipsets, firewall?.nics].map((part) => [`guest ${vmid}`, part]),
    ),
  );
  const unanswered = new Failure('failed', 'it did not answer.');
  const guests = scope.guests.flatMap((guest): [ListedGuest, GuestFirewall][] => {
    const firewall = answers.has(guest) ? answers.get(guest) : unreadGuestFirewall(guest, unanswered);
    return firewall ? [[guest, firewall]] : [];
  });
  return { guests, gaps };
}

/** Lists the selected guests' firewalls, or one node's, or else all of them. */
export async function listFirewall(context: Context, scope: Scope): Promise<Listing> {
  const withHosts = !scope.select;
  const [cluster, nodes, { guests, gaps }] = await Promise.all([
    readClusterFirewall(context.api),
    withHosts ? readNodes(context, scope) : [],
    scope.select || !scope.node ? readGuests(context, scope) : { guests: [], gaps: [] },
  ]);
  const nodeGaps = nodes.flatMap(({ node, options, rules }) =>
    gapsIn([options, rules].map((part) => [`node ${node}`, part])),
  );
  warnOfGaps(
    context,
    [...clusterGaps(cluster, withHosts), ...nodeGaps, ...gaps],
    (owners) => `the firewall of ${joinFirst([...new Set(owners)])} could not be read in full`,
  );
  const onNftables = nodes.filter(({ options }) => !(options instanceof Failure) && options.nftables);
  if (onNftables.length > 0)
    context.warn(
      `nftables is set on ${joinFirst(onNftables.map(({ node }) => node))}. Its built-in rules differ from those listed, and come first.`,
    );
  const rows: Row[] = [
    ...(withHosts ? hostRows(cluster, nodes) : []),
    ...guests.flatMap(([{ vmid, name, node }, firewall]) =>
      guestRows(cluster, firewall).map((row) => ({ scope: 'guest', vmid, name, node, ...row })),
    ),
  ];
  return { columns: COLUMNS, rows };
}
