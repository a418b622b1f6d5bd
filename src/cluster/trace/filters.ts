import { guestPath, path } from '../../pve/request.ts';
import type { Context } from '../context.ts';
import { contains, type Family } from '../firewall/addresses.ts';
import { type Decision, judgeGuest, judgeHost, type Packet } from '../firewall/evaluate.ts';
import type { Traffic } from '../firewall/input.ts';
import { servicesOf } from '../firewall/macros.ts';
import {
  type AddressBook,
  type ClusterFirewall,
  type Direction,
  type GuestFirewall,
  type HostConfig,
  known,
} from '../firewall/model.ts';
import { readGuestFirewall, readNodeFirewall } from '../firewall/read.ts';
import { entriesOf } from '../firewall/references.ts';
import { type End, nodeOf } from './ends.ts';
import type { Networks } from './networks.ts';
import type { Side } from './readiness.ts';
import type { Change, TraceStep } from './steps.ts';

/** All that filters at one end. */
export type Filter = HostConfig & { guest?: GuestFirewall };

export interface Flow {
  from: Side;
  to: Side;
  family: Family;
  traffic: Traffic;
}

export async function readFilter(
  { api }: Context,
  networks: Networks,
  cluster: ClusterFirewall,
  end: End,
): Promise<Filter | undefined> {
  const name = nodeOf(end);
  if (!name) return undefined;
  const [node, guest, rows] = await Promise.all([
    readNodeFirewall(api, name),
    end.kind === 'guest' ? readGuestFirewall(api, end.guest, end.config) : undefined,
    networks.interfacesOf(name).then(known),
  ]);
  // A VNet can have any name, but is never among the node's own interfaces.
  const nics =
    guest &&
    rows &&
    known(guest.nics)?.map((nic) => ({ ...nic, mayBeOnVnet: !rows.some(({ iface }) => iface === nic.bridge) }));
  return { cluster, node, guest: guest && { ...guest, nics: nics ?? guest.nics } };
}

/** The call that makes an address a member of an IP set, or keeps it out. A single address outranks any network. */
function entryRequest(
  base: string,
  book: AddressBook,
  name: string,
  address: string,
  isMember: boolean,
): Change['args'] {
  const set = base + path`/firewall/ipset/${name}`;
  const entry = known(entriesOf(book, name))?.find(({ cidr }) => contains(address, cidr));
  if (entry) return { method: 'DELETE', path: `${set}/${entry.cidr}` };
  return { method: 'POST', path: set, params: { cidr: address, nomatch: !isMember } };
}

function builtinChange({ cluster, guest }: Filter, name: string, { key, address }: Side): Change | undefined {
  if (name === 'blacklist' && address)
    return { tool: 'pve_api', args: entryRequest('/cluster', cluster, name, address, false), effect: 'admin' };
  if (!guest) return undefined;
  const base = guestPath(guest.guest, '');
  const call = (args: Change['args']): Change => ({ tool: 'pve_api', args, effect: 'write', vmid: guest.guest.vmid });
  const set = `ipfilter-${key}`;
  if (name === 'ipfilter' && entriesOf(guest, set))
    return address ? call(entryRequest(base, guest, set, address, true)) : undefined;
  if (!['ipfilter', 'macfilter', 'radv'].includes(name)) return undefined;
  return call({ method: 'PUT', path: `${base}/firewall/options`, params: { [name]: name === 'radv' } });
}

function changeFor(filter: Filter, direction: Direction, flow: Flow, { cause, verdict }: Decision): Change | undefined {
  const { from, to, traffic } = flow;
  if (cause.kind === 'builtin' && verdict === 'blocked') return builtinChange(filter, cause.name, from);
  const isAfterRules = cause.kind === 'rule' || cause.kind === 'policy';
  const peer = (direction === 'in' ? from : to).address;
  // A block without a peer would stop everyone else too.
  if (!isAfterRules || verdict === 'unknown' || (verdict === 'allowed' && !peer)) return undefined;
  const { macro, proto, dport, 'icmp-type': type } = traffic.fields;
  const vmid = filter.guest?.guest.vmid;
  const args = {
    action: verdict === 'blocked' ? 'allow' : 'block',
    ...(vmid ? { vmid: String(vmid) } : { node: filter.node.node }),
    ...(direction === 'out' && { direction }),
    port: macro?.toLowerCase() ?? dport ?? type,
    proto,
    peer,
  };
  return { tool: 'pve_firewall', args, effect: vmid ? 'write' : 'admin', vmid };
}

/** Judges the sender's OUT or the receiver's IN. A name such as `dns` stands for several packets, which may differ. */
export function filterStep(filter: Filter, direction: Direction, flow: Flow): TraceStep {
  const { from, to, family, traffic } = flow;
  const [own, peer] = direction === 'out' ? [from, to] : [to, from];
  const { guest } = filter;
  // A routed packet can reach a node's address through any of its interfaces.
  const isDirect = !!own.cidr && !!peer.address && contains(own.cidr, peer.address);
  const isCertain = direction === 'out' || isDirect || own.end.attachments.every(({ key }) => key === own.key);
  const judge = (service: Packet): Decision => {
    const packet = { ...service, family, source: from.address, dest: to.address, mac: from.mac };
    return guest
      ? judgeGuest({ ...filter, guest }, direction, packet, own.key ?? '')
      : judgeHost(filter, direction, packet, isCertain ? own.key : undefined);
  };
  const services: Packet[] = (traffic.fields.macro && servicesOf(traffic.fields.macro, family)) || traffic.services;
  const [service = {}, ...more] = services;
  const first = { service, ...judge(service) };
  const decisions = [first, ...more.map((each) => ({ service: each, ...judge(each) }))];
  const subject = `${own.end.label}${own.key ? ` on ${own.key}` : ''}`;
  if (decisions.every(({ verdict }) => verdict === first.verdict)) {
    const reason = `${subject}: ${[...new Set(decisions.map((each) => each.reason))].join('; ')}`;
    return { check: direction, verdict: first.verdict, reason, change: changeFor(filter, direction, flow, first) };
  }
  const parts = decisions.map(
    ({ service: { proto, dport }, verdict, reason }) => `${proto}${dport ? `/${dport}` : ''} is ${verdict} (${reason})`,
  );
  return { check: direction, verdict: 'unknown', reason: `${subject}: ${parts.join('; ')}` };
}
