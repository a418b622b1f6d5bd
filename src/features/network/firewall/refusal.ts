import type { Context } from '../../../cluster/context.ts';
import { looksLikeAddress } from '../../../cluster/firewall/input.ts';
import type { Cause } from '../../../cluster/firewall/steps.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { callFor, nameOf, type Owner } from './firewalls.ts';
import { statingAdvice, statingCall } from './own-address.ts';
import type { Hit } from './packets.ts';
import { byFamily } from './peer.ts';
import { API_PORT, type Flow } from './vital-traffic.ts';

/** Vital traffic that a change would block. */
export interface Cut {
  flow: Flow;
  by: Hit;
}

/** How a call has to be repeated once other rules are above its own. */
export interface Repetition {
  /** The position of a new blocking rule. */
  blocksAt?: number;
  /** The call names its rule by a position. */
  isByPosition?: boolean;
}

export const UNKNOWN_ADDRESS = 'our own connection';
const MOST_CALLS = 6;

/** A rule cannot help against what comes ahead of all rules, or against what could not be read. */
function yieldsToRule({ kind }: Cause): boolean {
  return kind === 'rule' || kind === 'policy';
}

function remedies(context: Context, edited: Owner, cuts: readonly Cut[]): string[] {
  const calls = new Map<string, { owner: Owner; flow: Flow; peers: string[] }>();
  for (const { flow, by } of cuts.filter((cut) => yieldsToRule(cut.by.cause))) {
    const isNodes = by.cause.kind === 'rule' && by.cause.level === 'node';
    const owner: Owner = isNodes ? { kind: 'node', node: flow.place } : edited;
    const key = [nameOf(owner), flow.what, flow.direction, flow.dport, flow.network].join();
    const peers = [...(calls.get(key)?.peers ?? []), ...(flow.network ? [flow.network] : flow.peers)];
    calls.set(key, { owner, flow, peers });
  }
  return [...calls.values()].flatMap(({ owner, flow: { what, dport, proto, direction }, peers }) => {
    if (what === UNKNOWN_ADDRESS) return statingCall(context, owner);
    const names = peers.filter((peer) => !looksLikeAddress(peer));
    const each = [...byFamily(peers.filter(looksLikeAddress).sort()), ...names];
    return (each.length > 0 ? each : ['any']).map((peer) =>
      callFor(owner, 'allow', {
        port: dport,
        proto,
        peer,
        direction: direction === 'out' ? 'out' : undefined,
        position: 0,
      }),
    );
  });
}

export function refusal(
  context: Context,
  owner: Owner,
  cuts: readonly Cut[],
  { blocksAt, isByPosition }: Repetition,
): Failure {
  const lines = [...new Set(cuts.map(({ flow }) => flow.what))].map((what) => {
    const same = cuts.filter(({ flow }) => flow.what === what);
    const ports = new Set(same.map(({ flow }) => `${flow.proto}/${flow.dport} ${flow.direction}`));
    const causes = new Set(same.map(({ by }) => by.cause.text));
    const places = [...new Set(same.map(({ flow }) => flow.place))];
    return `- ${what} (${[...ports].join(', ')}) on ${joinFirst(places)}: ${joinFirst([...causes], 2)}`;
  });
  const calls = [...new Set(remedies(context, owner, cuts))];
  const then =
    blocksAt === undefined
      ? `repeat this call${isByPosition ? " with the rule's new position" : ''}`
      : `repeat this call with position ${blocksAt + calls.length}`;
  const isCertain = cuts.some(({ flow, by }) => by.isSure && flow.peers.length > 0);
  const isUnknown = cuts.some(({ flow, by }) => flow.what === UNKNOWN_ADDRESS && yieldsToRule(by.cause));
  return new Failure(
    'conflict',
    [
      `nothing was changed, since this ${isCertain ? 'would' : 'could'} cut off:`,
      ...lines,
      ...(calls.length > 0 ? [`Add this first, and then ${then}:`, ...calls.slice(0, MOST_CALLS)] : []),
      ...(calls.length > MOST_CALLS ? [`The repeated call names ${calls.length - MOST_CALLS} more.`] : []),
      ...(isUnknown
        ? [
            `A proxy or NAT may hide our address, so we could be anyone who reaches port ${API_PORT} now. ${statingAdvice(context)}`,
          ]
        : []),
      ...(cuts.some(({ by }) => !yieldsToRule(by.cause))
        ? [
            'No rule helps against a built-in filter, or against a config that could not be read. Put that right first, or make the change with pve_api, which does not check for a lockout.',
          ]
        : []),
    ].join('\n'),
  );
}
