import type { Context } from '../../../cluster/context.ts';
import { type Family, parseAddresses } from '../../../cluster/firewall/addresses.ts';
import { known } from '../../../cluster/firewall/model.ts';
import { overlap } from '../../../cluster/firewall/region.ts';
import { union } from '../../../cluster/firewall/spans.ts';
import type { Step } from '../../../cluster/firewall/steps.ts';
import type { GuestSummary } from '../../../cluster/guest.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt } from '../../../core/errors.ts';
import { digestOf } from '../../../core/json.ts';
import { type Firewalls, type Place, placeOfNode, placesOf, readFirewalls, required, switchedOn } from './firewalls.ts';
import { type GuestFlow, readGuestFlows } from './guest-traffic.ts';
import { ownPorts, statedAddresses } from './own-address.ts';
import { common, FAMILIES, follow, mayAccept, mayBlock, type Packets, packetsOf, passing } from './packets.ts';
import { byFamily } from './peer.ts';
import { type Cut, type Repetition, refusal, UNKNOWN_ADDRESS } from './refusal.ts';
import { digestOfList, signatureOf } from './rule-list.ts';
import { readServers } from './servers.ts';
import { API_PORT, type Flow, type HostNetwork, readHostNetwork } from './vital-traffic.ts';

export interface Circumstances extends Repetition {
  /** The change lapses unless a new connection confirms it, so our address need not be known. */
  isTrial?: boolean;
  /** The `accessDigest` of a state in which we reached Proxmox. */
  reachedIn?: string;
}

/** Identifies all that decides whether we reach the nodes. */
export function accessDigest({ api }: Context, { cluster, nodes }: Firewalls): string {
  const rulesets = [cluster, ...nodes].map(({ options, rules }) => [
    { ...known(options), digest: undefined },
    digestOfList(known(rules) ?? []),
  ]);
  const lists = [cluster.ipsets, cluster.groups].map((part) => [...(known(part) ?? [])]);
  return digestOf([api.link(), rulesets, lists, known(cluster.aliases)]);
}

function identityOf({ cause, action }: Step): string {
  return cause.kind === 'rule' ? `${cause.iface} ${signatureOf(cause.rule)}` : `${action} ${cause.text}`;
}

/** The packets that an edit of a chain could newly block. A doubt that both chains share then counts against neither. */
function endangered(before: readonly Step[], after: readonly Step[]): Packets {
  const [was, is] = [[...before], [...after]];
  for (const end of [0, -1]) {
    for (
      let a = was.at(end), b = is.at(end);
      a && b && identityOf(a) === identityOf(b);
      a = was.at(end), b = is.at(end)
    ) {
      was.splice(end, 1);
      is.splice(end, 1);
    }
  }
  return [...was.filter(mayAccept), ...is.filter(mayBlock)].flatMap(({ match }) => match.possible);
}

function cutOf(flow: Flow, before: Place, after: Place, family: Family, packets: Packets): Cut[] {
  const passesPolicy = flow.passesPolicy && flow.direction === 'in';
  const [was = [], is = []] = [before, after].map((place) =>
    place
      .steps(flow.direction, family, flow.iface)
      .map((step): Step => (passesPolicy && step.cause.kind === 'policy' ? { ...step, action: 'ACCEPT' } : step)),
  );
  const { hits } = follow(is, passing(was, common(packets, endangered(was, is))));
  const by = hits.find(mayBlock);
  return by ? [{ flow, by }] : [];
}

function cutsOf(flows: readonly Flow[], before: Firewalls, after: Firewalls): Cut[] {
  const [was, is] = [placesOf(before), placesOf(after)];
  return flows.flatMap((flow) => {
    const [from, to] = [was, is].map((places) => places.find(({ name }) => name === flow.place));
    if (!from || !to) return [];
    const { proto, dport, own, direction } = flow;
    // Without peers, the other end may be anyone.
    return (flow.peers.length > 0 ? byFamily(flow.peers) : [undefined]).flatMap((peers) => {
      const ends = direction === 'in' ? { source: peers, dest: own } : { source: own, dest: peers };
      const family = parseAddresses(peers ?? own ?? '')?.family;
      return (family ? [family] : FAMILIES).flatMap((each) =>
        cutOf(flow, from, to, each, packetsOf(from.configs, { proto, dport, ...ends }, each)),
      );
    });
  });
}

/** For each IP version, the packets that may be ours: those from `sources` that the answering node lets in now. */
function clientsOf(
  context: Context,
  { answering }: HostNetwork,
  now: Firewalls,
  sources: readonly (string | undefined)[],
): Packets[] {
  const entry = now.nodes.find(({ node }) => node === answering);
  return FAMILIES.map((family) => {
    const asking = sources.flatMap((source) =>
      packetsOf(now, { proto: 'tcp', dport: String(API_PORT), source }, family),
    );
    const admitted = entry ? passing(placeOfNode(now.cluster, entry).steps('in', family), asking) : asking;
    const source = union(admitted.map((region) => region.source));
    const all = packetsOf(now, { proto: 'tcp', dport: ownPorts(context) }, family);
    return all.flatMap((region) => overlap(region, { source }) ?? []);
  });
}

/** Without our address we may be any client, unless a rule states which. */
function cutsOfUnknownAddress(context: Context, network: HostNetwork, before: Firewalls, after: Firewalls): Cut[] {
  const is = placesOf(after);
  const cutsFor = (clients: readonly Packets[], peers: string[]): Cut[] =>
    placesOf(before).flatMap((from, index) => {
      const what = peers.length > 0 ? `our own address, stated as ${peers.join(', ')}` : UNKNOWN_ADDRESS;
      const flow = { what, place: from.name, direction: 'in' as const, proto: 'tcp', dport: ownPorts(context), peers };
      return FAMILIES.flatMap((family, at) => cutOf(flow, from, is[index] ?? from, family, clients[at] ?? []));
    });
  const cuts = cutsFor(clientsOf(context, network, before, [undefined]), []);
  const stated = statedAddresses(context, before);
  const ours = clientsOf(context, network, before, stated);
  // An address that is not let in now cannot be ours.
  if (cuts.length === 0 || ours.flat().length === 0) return cuts;
  context.warn(
    `this cuts some addresses off from port ${ownPorts(context)}. A rule's comment states that ours is within ${stated.join(', ')}, which cannot be checked. If that is wrong, this may lock us out.`,
  );
  return cutsFor(ours, stated);
}

function atEachNic(firewalls: Firewalls, flows: readonly GuestFlow[]): Flow[] {
  return placesOf(firewalls).flatMap(({ name }) => flows.map((flow) => ({ ...flow, place: name })));
}

async function readVitalTraffic(
  context: Context,
  firewalls: Firewalls,
): Promise<{ flows: Flow[]; network?: HostNetwork }> {
  const { owner } = firewalls;
  if (owner.kind !== 'guest') {
    const network = await readHostNetwork(context, firewalls, ownPorts(context));
    return { flows: network.flows, network };
  }
  // A login for one guest may not see the cluster, and must still be able to edit that guest's rules.
  const servers = known(await attempt(readServers(context))) ?? [];
  return { flows: atEachNic(firewalls, await readGuestFlows(context, owner.guest, servers)) };
}

/** Refuses a change that cuts off us, corosync, storage or migration. Returns our address, if it is known. */
export async function refuseLockout(
  context: Context,
  before: Firewalls,
  change: (firewalls: Firewalls) => Firewalls,
  circumstances: Circumstances = {},
): Promise<string | undefined> {
  const { blocksAt, isTrial, reachedIn } = circumstances;
  const { flows, network } = await readVitalTraffic(context, before);
  const now = { ...before, nodes: network?.nodes ?? before.nodes };
  const isProven = network?.ownAddress !== undefined || isTrial || reachedIn === accessDigest(context, change(before));
  // A new blocking rule would wait for the day on which all switches are on.
  for (const state of blocksAt === undefined ? [now] : [now, switchedOn(now)]) {
    const after = change(state);
    const cuts = [
      ...(network && !isProven ? cutsOfUnknownAddress(context, network, state, after) : []),
      ...cutsOf(flows, state, after),
    ];
    if (cuts.length > 0) throw refusal(context, before.owner, cuts, circumstances);
  }
  return network?.ownAddress;
}

/** Refuses to turn the cluster's switch on if that makes one of these guests cut off us, the QDevice or a storage. */
export async function refuseLockoutByGuests(context: Context, guests: readonly GuestSummary[]): Promise<void> {
  if (guests.length === 0) return;
  const servers = await readServers(context);
  await mapLimited(guests, 8, async (guest) => {
    const flows = await readGuestFlows(context, guest, servers);
    if (flows.length === 0) return;
    const firewalls = await readFirewalls(context, { kind: 'guest', guest });
    const at = (enable: number): Firewalls => ({
      ...firewalls,
      cluster: { ...firewalls.cluster, options: { ...required(firewalls.cluster.options), enable } },
    });
    const cuts = cutsOf(atEachNic(firewalls, flows), at(0), at(1));
    if (cuts.length > 0) throw refusal(context, firewalls.owner, cuts, {});
  });
}
