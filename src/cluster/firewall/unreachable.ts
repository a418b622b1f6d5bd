import type { Family } from './addresses.ts';
import { type Match, matchOf } from './match.ts';
import { known } from './model.ts';
import { overlap, type Region, without } from './region.ts';
import { type Configs, describeRule, namesFor, type PlacedRule, placedRules } from './rules.ts';

const FAMILIES: readonly Family[] = [4, 6];

/** Past this, a rule counts as reachable. */
const MOST_REGIONS = 200;

export interface UnreachableRule {
  placed: PlacedRule;
  why: string;
  /** The earlier rules that take all of its packets. It is empty if the rule matches nothing by itself. */
  shadowedBy: PlacedRule[];
}

interface Candidate {
  placed: PlacedRule;
  matches: Match[];
}

function shadowsOf({ placed, matches }: Candidate, earlier: readonly Candidate[]): PlacedRule[] | undefined {
  const shadows = new Set<PlacedRule>();
  for (const [family, { possible }] of matches.entries()) {
    let rest: readonly Region[] = possible;
    for (const other of earlier) {
      const { rule, iface = placed.iface } = other.placed;
      if (rule.type !== placed.rule.type || iface !== placed.iface) continue;
      for (const region of other.matches[family]?.sure ?? []) {
        if (!rest.some((each) => overlap(each, region))) continue;
        shadows.add(other.placed);
        rest = without(rest, region);
      }
      if (rest.length > MOST_REGIONS) return undefined;
    }
    if (rest.length > 0) return undefined;
  }
  return [...shadows];
}

/** Finds the rules that Proxmox loads, but that provably no packet can match. */
export function unreachableRules(configs: Configs): UnreachableRule[] {
  const nics = configs.guest && known(configs.guest.nics);
  const candidates = placedRules(configs).flatMap((placed) =>
    'unread' in placed || placed.skipped
      ? []
      : { placed, matches: FAMILIES.map((family) => matchOf(namesFor(configs, placed), placed.rule, family)) },
  );
  return candidates.flatMap((candidate, index) => {
    const { placed } = candidate;
    if (placed.iface && nics && !nics.some(({ key }) => key === placed.iface))
      return { placed, why: `the guest has no NIC ${placed.iface}`, shadowedBy: [] };
    const shadowedBy = shadowsOf(candidate, candidates.slice(0, index));
    if (!shadowedBy) return [];
    const [first, ...others] = shadowedBy;
    if (!first)
      return { placed, why: 'its addresses and protocol leave no packet, as with an empty IP set', shadowedBy };
    const rest = others.length > 0 ? ` and ${others.length} more` : '';
    return { placed, why: `all its packets are decided earlier, by ${describeRule(first)}${rest}`, shadowedBy };
  });
}
