import { contains, formatNetwork, parseNetwork } from '../firewall/addresses.ts';
import { familyOf, nodeOf } from './ends.ts';
import { holdsVlan, type Networks, type Segment } from './networks.ts';
import type { Side } from './readiness.ts';
import { type Change, configureNic, type TraceStep } from './steps.ts';

/** Whether the sender finds the address in its own subnet, if that is known. */
export function isOnLink({ cidr }: Side, { address }: Side): boolean | undefined {
  return cidr && address ? contains(cidr, address) : undefined;
}

function placeOf({ end, device = 'an unknown network', tag }: Side, segment?: Segment): string {
  const vlan = segment?.vlan ?? tag;
  return `${end.label} is on ${device}${vlan ? ` in VLAN ${vlan}` : ''}`;
}

type Finding = Omit<TraceStep, 'check'>;

/** Whether frames pass between two segments without a router. */
function compare(from: Side, a: Segment, to: Side, b: Segment): Finding {
  const places = `${placeOf(from, a)}, and ${placeOf(to, b)}`;
  const isOneBridge = a.node === b.node && a.device === b.device;
  const trunk = [from, to].find(({ trunks }, index) => trunks && holdsVlan(trunks, (index ? a : b).vlan ?? 0));
  const tagging = a.vlan !== b.vlan && trunk ? `the VLAN tagging inside ${trunk.end.label}` : undefined;
  const doubt = a.doubt ?? b.doubt;
  // On one bridge, the settings only decide whether two different tags meet, as VLAN 1 and untagged frames can.
  const areTagsEnough = isOneBridge && (a.vlan === b.vlan || (a.vlan ?? 1) !== (b.vlan ?? 1));
  if (doubt && !areTagsEnough) return { verdict: 'unknown', reason: doubt };
  // Two bridges can meet at a switch port that tags what one of them sends untagged.
  if (a.vlan !== b.vlan && !tagging && (a.device === b.device || (a.vlan && b.vlan)))
    return { verdict: 'blocked', reason: places };
  if (isOneBridge) {
    if (!(a.isolatesPorts && b.isolatesPorts)) return { verdict: 'allowed', reason: places, outside: tagging };
    return { verdict: 'blocked', reason: `${places}, which keeps guests on one node apart (isolate-ports)` };
  }
  const confinement = a.confinement ?? b.confinement;
  if (confinement) return { verdict: 'blocked', reason: `${places}; ${confinement}` };
  if (a.device !== b.device && (a.isTunnel || b.isTunnel)) return { verdict: 'blocked', reason: places };
  const ends =
    a.device === b.device ? `${a.node} and ${b.node}` : `${a.device} on ${a.node} and ${b.device} on ${b.node}`;
  const vlan = a.isTunnel ? undefined : (a.vlan ?? b.vlan);
  const between = `the ${a.isTunnel ? 'network' : 'switch'} between ${ends}${vlan ? `, which must carry VLAN ${vlan}` : ''}`;
  return { verdict: 'allowed', reason: places, outside: tagging ? `${between}, and ${tagging}` : between };
}

/** Finds one change to a guest after which the two would share a network. */
async function joiningChange(
  networks: Networks,
  mover: Side,
  other: Side,
  target: Segment,
): Promise<Change | undefined> {
  const { end, key } = mover;
  if (end.kind !== 'guest' || !key) return undefined;
  const { vmid, node } = end.guest;
  const wouldJoin = async (side: Side, on: string): Promise<boolean> => {
    const segment = await networks.segmentOf(on, side);
    return (
      !segment.doubt && segment.device === target.device && compare(side, segment, other, target).verdict === 'allowed'
    );
  };
  const { device, tag } = other;
  if (await wouldJoin({ ...mover, device, tag }, node)) {
    const edits = [device !== mover.device && `bridge=${device}`, tag !== mover.tag && `tag=${tag ?? ''}`];
    return configureNic(vmid, key, edits.filter(Boolean).join(','));
  }
  if (!(await wouldJoin(mover, target.node))) return undefined;
  return { tool: 'pve_migrate', args: { vmid: String(vmid), target: target.node }, effect: 'write', vmid };
}

function gatewayOf({ end, gateway, address }: Side): string | undefined {
  const isOfFamily = (other?: string): boolean => other !== undefined && familyOf(other) === familyOf(address);
  return gateway ?? end.attachments.map((each) => each.gateway).find(isOfFamily);
}

/** Suggests a gateway only if the guest's node uses one in the same subnet. */
async function gatewayChange(networks: Networks, { end, key, cidr }: Side): Promise<Change | undefined> {
  if (end.kind !== 'guest' || end.guest.type !== 'container' || !key || !cidr) return undefined;
  const rows = await networks.interfacesOf(end.guest.node);
  const gateway =
    Array.isArray(rows) &&
    rows.find((row) => row.gateway && !row.edited?.includes('addresses') && contains(cidr, row.gateway))?.gateway;
  return gateway ? configureNic(end.guest.vmid, key, `gw=${gateway}`) : undefined;
}

async function routeStep(networks: Networks, from: Side, to: Side, why: string): Promise<TraceStep> {
  const needy = [from, to].filter((side) => isOnLink(side, side === from ? to : from) !== true);
  const stuck = needy.find(({ end, address }) => end.lacksGateway && familyOf(address) === 4);
  if (stuck) {
    return {
      check: 'route',
      verdict: 'blocked',
      reason: `${why}, but Proxmox gives ${stuck.end.label} no gateway${stuck === to ? ' for its replies' : ''}`,
      change: await gatewayChange(networks, stuck),
      outside: `any route that was added inside ${stuck.end.label}${stuck === to ? ', or NAT on the way' : ''}`,
    };
  }
  const gateways = [...new Set(needy.flatMap((side) => gatewayOf(side) ?? []))];
  const router = gateways.length > 0 ? `the router at ${gateways.join(' and ')}` : 'a router between the two';
  const outside = `${router}, with its own rules and NAT, even if it is a guest or node`;
  return { check: 'route', verdict: 'allowed', reason: `${why}, so it takes a router`, outside };
}

function subnetOf(side: Side): string | undefined {
  const network = parseNetwork(side.cidr ?? '');
  return network && formatNetwork(network);
}

/** The steps between a guest or node, and an address beyond the cluster. */
function stepToOutside(inner: Side, segment: Segment, outer: Side): TraceStep {
  const place = placeOf(inner, segment);
  if (segment.doubt) return { check: 'network', verdict: 'unknown', reason: segment.doubt };
  if (segment.confinement) {
    const reason = `${place}; ${segment.confinement}, and nothing on it is known to have ${outer.address}`;
    return { check: 'network', verdict: 'unknown', reason };
  }
  const vlan = segment.vlan ? `, which must carry VLAN ${segment.vlan}` : '';
  const outside = `the ${isOnLink(inner, outer) ? 'switch' : 'network'} beyond ${segment.node}${vlan}`;
  return { check: 'network', verdict: 'allowed', reason: place, outside };
}

/** Checks bridges, VLANs, subnets and gateways. */
export async function pathSteps(networks: Networks, from: Side, to: Side): Promise<TraceStep[]> {
  if ([from, to].some(({ end, device }) => end.kind === 'unread' || (end.kind === 'guest' && !device))) return [];
  const [a, b] = await Promise.all(
    [from, to].map(async (side) => {
      const node = nodeOf(side.end);
      return node === undefined ? undefined : networks.segmentOf(node, side);
    }),
  );
  const [there, back] = [isOnLink(from, to), isOnLink(to, from)];
  if (there === false || back === false) {
    const [near, far] = there === false ? [from, to] : [to, from];
    const why = `${far.address} is outside ${subnetOf(near)}, the subnet of ${near.end.label}`;
    return [await routeStep(networks, from, to, why)];
  }
  if (!a || !b) return a ? [stepToOutside(from, a, to)] : b ? [stepToOutside(to, b, from)] : [];
  const finding = compare(from, a, to, b);
  if (finding.verdict !== 'blocked') return [{ check: 'network', ...finding }];
  if (there || back) {
    const change = (await joiningChange(networks, from, to, b)) ?? (await joiningChange(networks, to, from, a));
    const reason = `${finding.reason}. Both are in ${subnetOf(there ? from : to)}, so no router is asked`;
    const mayBeNative = a.node !== b.node && !a.vlan !== !b.vlan;
    return [
      {
        check: 'network',
        verdict: 'blocked',
        reason,
        change,
        outside: mayBeNative ? 'a native VLAN on the switch, which could join the two' : undefined,
      },
    ];
  }
  if (a.device === b.device && a.vlan === b.vlan) {
    const reason = `${finding.reason}. Only a router could join them, and their addresses are not known`;
    return [{ check: 'network', verdict: 'unknown', reason }];
  }
  return [await routeStep(networks, from, to, finding.reason)];
}
