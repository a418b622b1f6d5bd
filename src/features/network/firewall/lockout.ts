import { isIP } from 'node:net';
import type { Context } from '../../../cluster/context.ts';
import { contains, type Family, parseAddresses } from '../../../cluster/firewall/addresses.ts';
import { known } from '../../../cluster/firewall/model.ts';
import { overlap } from '../../../cluster/firewall/region.ts';
import { union } from '../../../cluster/firewall/spans.ts';
import type { Cause, Step } from '../../../cluster/firewall/steps.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { digestOf } from '../../../core/json.ts';
import { joinFirst } from '../../../core/text.ts';
import { getClusterStatus } from '../../../pve/api/cluster.ts';
import {
  callFor,
  type Firewalls,
  nameOf,
  type Owner,
  type Place,
  placeOfNode,
  placesOf,
  switchedOn,
} from './firewalls.ts';
import {
  common,
  FAMILIES,
  follow,
  type Hit,
  mayAccept,
  mayBlock,
  type Packets,
  packetsOf,
  passing,
} from './packets.ts';
import { byFamily, readGuestAddresses } from './peer.ts';
import { digestOfList, signatureOf } from './rule-list.ts';
import { API_PORT, type Flow, type HostNetwork, readHostNetwork } from './vital-traffic.ts';

export interface Circumstances {
  /** A new blocking rule is also judged as if all switches were on, since it would wait there for that day. */
  blocksAt?: number;
  /** The call names its rule by a position, which the rules that are added first will shift. */
  isByPosition?: boolean;
  /** The change lapses unless a new connection confirms it, so our address need not be known. */
  isTrial?: boolean;
  /** The `accessDigest` of a state in which we reached Proxmox. */
  reachedIn?: string;
}

interface Cut {
  flow: Flow;
  by: Hit;
}

const UNKNOWN_ADDRESS = 'our own connection';
const MOST_CALLS = 6;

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
  const [was = [], is = []] = [before, after].map((place) => place.steps(flow.direction, family, flow.iface));
  const { hits } = follow(is, passing(was, common(packets, endangered(was, is))));
  const by = hits.find((hit) => mayBlock(hit) && !(flow.passesPolicy && hit.cause.kind === 'policy'));
  return by ? [{ flow, by }] : [];
}

function cutsOf(flows: readonly Flow[], before: Firewalls, after: Firewalls): Cut[] {
  const [was, is] = [placesOf(before), placesOf(after)];
  return flows.flatMap((flow) => {
    const [from, to] = [was, is].map((places) => places.find(({ name }) => name === flow.place));
    if (!from || !to) return [];
    return byFamily(flow.peers).flatMap((peers) => {
      const { proto, dport, own, direction } = flow;
      const family = parseAddresses(peers)?.family ?? 4;
      const ends = direction === 'in' ? { source: peers, dest: own } : { source: own, dest: peers };
      return cutOf(flow, from, to, family, packetsOf(from.configs, { proto, dport, ...ends }, family));
    });
  });
}

/** Without our address, we may be anyone whom the node that answers us lets in now. */
function cutsOfAnyClient({ answering }: HostNetwork, before: Firewalls, after: Firewalls): Cut[] {
  const api = { proto: 'tcp', dport: String(API_PORT) };
  const entry = before.nodes.find(({ node }) => node === answering);
  const is = placesOf(after);
  return FAMILIES.flatMap((family) => {
    const all = packetsOf(before, api, family);
    const admitted = entry ? passing(placeOfNode(before.cluster, entry).steps('in', family), all) : all;
    const source = union(admitted.map((region) => region.source));
    const packets = all.flatMap((region) => overlap(region, { source }) ?? []);
    return placesOf(before).flatMap((from, index) => {
      const flow = { what: UNKNOWN_ADDRESS, place: from.name, direction: 'in' as const, ...api, peers: [] };
      return cutOf(flow, from, is[index] ?? from, family, packets);
    });
  });
}

/** We run in the guest, or it is the proxy or gateway that we talk to. */
async function readGuestFlows(context: Context, firewalls: Firewalls): Promise<Flow[]> {
  const { owner } = firewalls;
  const { localAddress, remoteAddress, remotePort } = context.api.link() ?? {};
  if (owner.kind !== 'guest' || !localAddress || !remoteAddress) return [];
  if (contains('127.0.0.0/8', remoteAddress) || remoteAddress === '::1') return [];
  const addresses = Object.values(await readGuestAddresses(context, owner.guest)).flat();
  const ours = {
    what: `our own connection, which runs through ${nameOf(owner)}`,
    proto: 'tcp',
    dport: String(remotePort),
  };
  const flows: Omit<Flow, 'place'>[] = [];
  if (addresses.includes(localAddress)) {
    flows.push({ ...ours, direction: 'out', own: localAddress, peers: [remoteAddress] });
  } else if (addresses.includes(remoteAddress)) {
    const members = known(await attempt(getClusterStatus(context.api))) ?? [];
    const peers = members.flatMap(({ ip }) => (ip && isIP(ip) === isIP(remoteAddress) ? ip : []));
    flows.push({ ...ours, direction: 'in', own: remoteAddress, peers: [localAddress] });
    flows.push({ ...ours, direction: 'out', dport: String(API_PORT), own: remoteAddress, peers });
  }
  return placesOf(firewalls).flatMap(({ name }) => flows.map((flow) => ({ ...flow, place: name })));
}

/** A rule cannot help against what comes ahead of all rules, or against what could not be read. */
function yieldsToRule({ kind }: Cause): boolean {
  return kind === 'rule' || kind === 'policy';
}

function remedies(edited: Owner, cuts: readonly Cut[]): string[] {
  const calls = new Map<string, { owner: Owner; flow: Flow; peers: string[] }>();
  for (const { flow, by } of cuts.filter((cut) => yieldsToRule(cut.by.cause))) {
    const isNodes = by.cause.kind === 'rule' && by.cause.level === 'node';
    const owner: Owner = isNodes ? { kind: 'node', node: flow.place } : edited;
    const key = [nameOf(owner), flow.what, flow.direction, flow.dport, flow.network].join();
    const peers = [...(calls.get(key)?.peers ?? []), ...(flow.network ? [flow.network] : flow.peers)];
    calls.set(key, { owner, flow, peers });
  }
  return [...calls.values()].flatMap(({ owner, flow: { dport, proto, direction }, peers }) =>
    (peers.length > 0 ? byFamily(peers.sort()) : ['any']).map((peer) =>
      callFor(owner, 'allow', {
        port: dport,
        proto,
        peer,
        direction: direction === 'out' ? 'out' : undefined,
        position: 0,
      }),
    ),
  );
}

function refusal(owner: Owner, cuts: readonly Cut[], { blocksAt, isByPosition }: Circumstances): Failure {
  const lines = [...new Set(cuts.map(({ flow }) => flow.what))].map((what) => {
    const same = cuts.filter(({ flow }) => flow.what === what);
    const ports = new Set(same.map(({ flow }) => `${flow.proto}/${flow.dport} ${flow.direction}`));
    const causes = new Set(same.map(({ by }) => by.cause.text));
    const places = [...new Set(same.map(({ flow }) => flow.place))];
    return `- ${what} (${[...ports].join(', ')}) on ${joinFirst(places)}: ${joinFirst([...causes], 2)}`;
  });
  const calls = [...new Set(remedies(owner, cuts))];
  const then =
    blocksAt === undefined
      ? `repeat this call${isByPosition ? " with the rule's new position" : ''}`
      : `repeat this call with position ${blocksAt + calls.length}`;
  const isCertain = cuts.some(({ flow, by }) => by.isSure && flow.what !== UNKNOWN_ADDRESS);
  return new Failure(
    'conflict',
    [
      `nothing was changed, since this ${isCertain ? 'would' : 'could'} cut off:`,
      ...lines,
      ...(cuts.some(({ flow }) => flow.what === UNKNOWN_ADDRESS)
        ? [
            `A proxy or NAT may hide our address, so no address that reaches port ${API_PORT} now may lose it. A change for other ports is safe.`,
          ]
        : []),
      ...(calls.length > 0 ? [`Add this first, and then ${then}:`, ...calls.slice(0, MOST_CALLS)] : []),
      ...(calls.length > MOST_CALLS ? [`The repeated call names ${calls.length - MOST_CALLS} more.`] : []),
      ...(cuts.some(({ by }) => !yieldsToRule(by.cause))
        ? ['No rule helps against a built-in filter, or against a config that could not be read. Put that right first.']
        : []),
    ].join('\n'),
  );
}

/** Refuses a change that cuts off us, corosync, Ceph or migration. Returns our address, if it is known. */
export async function refuseLockout(
  context: Context,
  before: Firewalls,
  change: (firewalls: Firewalls) => Firewalls,
  circumstances: Circumstances = {},
): Promise<string | undefined> {
  const { blocksAt, isTrial, reachedIn } = circumstances;
  const network = before.guest ? undefined : await readHostNetwork(context, before);
  const flows = network?.flows ?? (await readGuestFlows(context, before));
  const now = { ...before, nodes: network?.nodes ?? before.nodes };
  const isProven = network?.ownAddress !== undefined || isTrial || reachedIn === accessDigest(context, change(before));
  for (const state of blocksAt === undefined ? [now] : [now, switchedOn(now)]) {
    const after = change(state);
    const cuts = [
      ...(network && !isProven ? cutsOfAnyClient(network, state, after) : []),
      ...cutsOf(flows, state, after),
    ];
    if (cuts.length > 0) throw refusal(before.owner, cuts, circumstances);
  }
  return network?.ownAddress;
}
