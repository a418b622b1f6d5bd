import type { Family } from '../../../cluster/firewall/addresses.ts';
import { type Criteria, matchOf } from '../../../cluster/firewall/match.ts';
import type { Names } from '../../../cluster/firewall/references.ts';
import { overlap, type Region, without } from '../../../cluster/firewall/region.ts';
import type { Step } from '../../../cluster/firewall/steps.ts';
import { Failure } from '../../../core/errors.ts';

export const FAMILIES = [4, 6] as const;

export type Packets = readonly Region[];

/** A step of a chain, with the packets that may end there. */
export interface Hit extends Step {
  packets: Packets;
  /** Some of them are certain to match it. */
  isSure: boolean;
}

const MOST_REGIONS = 20_000;

/** No connection comes from these, and Proxmox drops them ahead of all rules. */
const FORGED = { 4: '224.0.0.0/4,255.255.255.255', 6: 'ff00::/8' };

export function common(a: Packets, b: Packets): Region[] {
  return a.flatMap((region) => b.flatMap((other) => overlap(region, other) ?? []));
}

export function except(packets: Packets, removed: Packets): Packets {
  return removed.reduce(without, packets);
}

/** The packets of one IP version that a rule with these criteria may match. */
export function packetsOf(names: Names, criteria: Criteria, family: Family): Packets {
  const forged = matchOf(names, { source: FORGED[family] }, family).sure;
  return except(matchOf(names, criteria, family).possible, forged);
}

/** Takes packets down a chain. Unlike a trace, this keeps which of them end where, so two chains can be compared. */
export function follow(steps: readonly Step[], packets: Packets): { hits: Hit[]; rest: Packets } {
  const hits: Hit[] = [];
  let rest = packets;
  for (const step of steps) {
    const reached = common(rest, step.match.possible);
    if (reached.length === 0) continue;
    hits.push({ ...step, packets: reached, isSure: !!step.action && common(reached, step.match.sure).length > 0 });
    rest = except(rest, step.match.sure);
    if (rest.length > MOST_REGIONS)
      throw new Failure('failed', 'the rules split this traffic into too many cases to check. Give a port or a peer.');
  }
  return { hits, rest };
}

export function mayAccept({ action }: Step): boolean {
  return action === undefined || action === 'ACCEPT';
}

export function mayBlock({ action }: Step): boolean {
  return action !== 'ACCEPT';
}

export function passing(steps: readonly Step[], packets: Packets): Packets {
  return follow(steps, packets)
    .hits.filter(mayAccept)
    .flatMap((hit) => hit.packets);
}
