import { attempt, Failure } from '../../core/errors.ts';
import type { Context } from '../context.ts';
import { contains, type Family } from '../firewall/addresses.ts';
import type { Verdict } from '../firewall/evaluate.ts';
import type { Traffic } from '../firewall/input.ts';
import { readClusterFirewall } from '../firewall/read.ts';
import { readPending } from '../guest.ts';
import { type Inventory, readInventory } from '../inventory.ts';
import { type End, familyOf } from './ends.ts';
import { type Filter, type Flow, filterStep, readFilter } from './filters.ts';
import { addressIn, Ends } from './find-end.ts';
import { Networks } from './networks.ts';
import { isOnLink, pathSteps } from './path.ts';
import { readinessSteps, type Side } from './readiness.ts';
import { decidingStep, type TraceStep } from './steps.ts';

/** A router has many addresses, and each costs a judgement. */
const MOST_WAYS = 8;

export interface Way extends Flow {
  verdict: Verdict;
  steps: TraceStep[];
}

export interface Trace extends Way {
  /** The ways to the receiver's other addresses. */
  others: Way[];
  inventory: Inventory;
}

/** IPv4 comes first, unless an address or the protocol rules it out, or an end has only IPv6. */
function familiesFor(ends: readonly End[], { fields }: Traffic): Family[] {
  const given = new Set(ends.flatMap(({ address }) => familyOf(address) ?? []));
  if (fields.proto === 'icmpv6') given.add(6);
  if (given.size > 1)
    throw new Failure('invalid_input', 'IPv4 and IPv6 are mixed. Give addresses and a protocol of one version.');
  if (given.size > 0) return [...given];
  const has = ({ attachments }: End, family: Family): boolean =>
    attachments.some(({ address }) => familyOf(address) === family);
  const isShared = (family: Family): boolean => ends.every((end) => has(end, family));
  return isShared(6) ? (isShared(4) ? [4, 6] : [6]) : [4];
}

/** Each address of the IP version, and each NIC that may have one unseen. */
function sidesOf(end: End, family: Family): Side[] {
  const named = end.attachments.filter(({ address }) => address && end.address && contains(address, end.address));
  if (named.length > 0) return named.map((each) => ({ ...each, end }));
  const addressed = end.attachments.filter(({ address }) => familyOf(address) === family);
  const isComplete = end.kind === 'node' || (end.kind === 'guest' && !(end.reported instanceof Failure));
  const bare = end.attachments
    .filter(({ key }) => !addressed.some((each) => each.key === key))
    .filter(({ isDown }) => isDown || !isComplete || addressed.length === 0)
    .map(({ key, device, tag, trunks, isDown }) => ({ key, device, tag, trunks, isDown, address: end.address }));
  const sides = [...addressed, ...bare].map((each) => ({ ...each, end }));
  return sides.length > 0 ? sides : [{ end }];
}

/** How likely a sender is to use this pair: its own subnet first, then a shared network, then its gateway. */
function likelihood(from: Side, to: Side): number {
  const onLink = isOnLink(from, to);
  const sharesNetwork = onLink === undefined && from.device === to.device && from.tag === to.tag;
  return 8 * Number(!from.isDown && !to.isDown) + (onLink ? 4 : sharesNetwork ? 2 : 0) + Number(!!from.gateway);
}

function flowsBetween(sender: End, receiver: End, traffic: Traffic): Flow[] {
  const byLikelihood = (a: Flow, b: Flow): number => likelihood(b.from, b.to) - likelihood(a.from, a.to);
  return familiesFor([sender, receiver], traffic).flatMap((family) =>
    sidesOf(receiver, family)
      .flatMap((to) =>
        sidesOf(sender, family)
          .map((from) => ({ from, to, family, traffic }))
          .sort(byLikelihood)
          .slice(0, 1),
      )
      .sort(byLikelihood),
  );
}

async function stepsOf(
  networks: Networks,
  flow: Flow,
  [out, into]: readonly (Filter | undefined)[],
): Promise<TraceStep[]> {
  const { from, to, family } = flow;
  if (from.end.kind === 'outside' && to.end.kind === 'outside') {
    const reason = from.end.doubt ?? to.end.doubt ?? 'neither address is known to belong to a guest or node';
    return [{ check: 'owner', verdict: 'unknown', reason }];
  }
  if (from.end.label === to.end.label) {
    const power = readinessSteps(from, family).filter(({ check }) => check === 'power');
    return [...power, { check: 'network', verdict: 'allowed', reason: `the packet stays inside ${to.end.label}` }];
  }
  const filtering = (filter: Filter | undefined, direction: 'out' | 'in', { key }: Side): TraceStep[] =>
    filter && (key || !filter.guest) ? [filterStep(filter, direction, flow)] : [];
  return [
    ...readinessSteps(from, family),
    ...readinessSteps(to, family),
    ...(await pathSteps(networks, from, to)),
    ...filtering(out, 'out', from),
    ...filtering(into, 'in', to),
  ];
}

/** Warns of what the trace could not count: settings that are not in force yet, and an address that is not known. */
async function warnOfGuest(context: Context, { end, address }: Side): Promise<void> {
  if (end.kind !== 'guest' || end.guest.state !== 'running') return;
  if (end.reported instanceof Failure) {
    const instead = address ? `${address} is taken from its config` : 'any address was assumed';
    context.warn(`the addresses of ${end.label} could not be read, so ${instead}: ${end.reported.message}`);
  }
  const pending = await attempt(readPending(context, end.guest));
  if (pending instanceof Failure) return context.warn(`pending changes of ${end.label} unknown: ${pending.message}`);
  for (const [key, value] of Object.entries(pending).filter(([name]) => /^net\d+$/.test(name)))
    context.warn(`${key} of ${end.label} was traced as it runs now. After a reboot by Proxmox it is: ${value}`);
}

/** Follows a new connection between two ends, each a guest, a node or an address, through Proxmox's part of the way. */
export async function trace(context: Context, from: string, to: string, traffic: Traffic): Promise<Trace> {
  for (const typed of [from, to]) addressIn(typed);
  const inventory = await readInventory(context);
  const networks = new Networks(context, inventory);
  const ends = new Ends(context, inventory, networks);
  const [sender, receiver, cluster] = await Promise.all([
    ends.find(from),
    ends.find(to),
    readClusterFirewall(context.api),
  ]);
  const flows = flowsBetween(sender, receiver, traffic).slice(0, MOST_WAYS);
  const filters = await Promise.all([sender, receiver].map((end) => readFilter(context, networks, cluster, end)));
  const [way, ...others] = await Promise.all(
    flows.map(async (flow): Promise<Way> => {
      const steps = await stepsOf(networks, flow, filters);
      return { ...flow, steps, verdict: decidingStep(steps)?.verdict ?? 'unknown' };
    }),
  );
  if (!way) throw new Error('every end has at least one side');
  for (const side of [way.from, way.to]) await warnOfGuest(context, side);
  return { ...way, others, inventory };
}
