import {
  type Configs,
  describeRule,
  type Level,
  type PlacedRule,
  placedRules,
} from '../../../../cluster/firewall/rules.ts';
import { unreachableRules } from '../../../../cluster/firewall/unreachable.ts';
import { plural } from '../../../../core/text.ts';
import type { Check } from '../checks/check.ts';
import { type Draft, onGuests, selectorOf } from '../checks/finding.ts';
import { clusterFirewall, guestFirewalls, nodeFirewalls } from './firewalls.ts';

interface Flaw {
  seen: string;
  /** Without this, the firewall does what the rule says anyway, or the rule has nothing to act on. */
  matters: boolean;
}

const ADVICE =
  'The call lists the rules with their positions. Remove a rule with pve_firewall, and let allow or block place it anew.';

function accepts({ rule }: PlacedRule): boolean {
  return rule.action === 'ACCEPT';
}

/** The flaws in the list of one level. */
function flawsOf(configs: Configs, level: Level): Flaw[] {
  const rules = placedRules(configs).flatMap((placed) => ('rule' in placed && placed.level === level ? placed : []));
  const broken = rules
    .filter(({ skipped }) => skipped?.kind === 'broken')
    .map((placed) => ({ seen: `${describeRule(placed)} is not loaded: ${placed.skipped?.why}`, matters: true }));
  const dead = unreachableRules(configs).filter(({ placed }) => placed.level === level);
  // A group is shared, so one of its rules may well be overridden on purpose where the rest still applies.
  const isWhole = (pos: number): boolean =>
    dead.filter(({ placed }) => placed.pos === pos).length ===
    rules.filter((each) => each.pos === pos && !each.skipped).length;
  const idle = dead
    .filter(({ placed: { pos }, shadowedBy }) => isWhole(pos) || shadowedBy.every((other) => other.pos === pos))
    .map(({ placed, why, shadowedBy }) => ({
      seen: `${describeRule(placed)} can never match: ${why}`,
      matters: shadowedBy.some((other) => accepts(other) !== accepts(placed)),
    }));
  return [...broken, ...idle];
}

function describe(matters: boolean): Pick<Draft, 'severity' | 'problem' | 'advice'> {
  return matters
    ? {
        severity: 'warning',
        problem: 'firewall rules are broken or overruled, and do not do what they say',
        advice: ADVICE,
      }
    : { severity: 'info', problem: 'firewall rules are redundant, or have nothing to match', advice: ADVICE };
}

export const firewallRules: Check = {
  name: 'firewall_rules',
  async run(context, target) {
    const [cluster, nodes, guests] = await Promise.all([
      clusterFirewall(context, target),
      nodeFirewalls(context, target),
      guestFirewalls(context, target),
    ]);
    // The cluster's rules are judged without a node's, since those overrule them only on that node.
    const ofHosts: (Flaw & { node?: string })[] = [
      ...(target.guest ? [] : flawsOf({ cluster }, 'cluster')),
      ...nodes.flatMap((node) => flawsOf({ cluster, node }, 'node').map((flaw) => ({ ...flaw, node: node.node }))),
    ];
    const ofGuests = [...guests].flatMap(([guest, firewall]) =>
      flawsOf({ cluster, guest: firewall }, 'guest').map((flaw) => ({ ...flaw, guest })),
    );
    return [true, false].flatMap((matters): Draft[] => {
      const flaws = ofHosts.filter((flaw) => flaw.matters === matters);
      const [first] = flaws;
      const hosts = first && {
        ...describe(matters),
        subject: `${plural(flaws.length, 'rule')} for nodes`,
        evidence: flaws.map(({ node, seen }) => (node ? `${node}: ${seen}` : seen)),
        fix: { tool: 'pve_list', args: { kind: 'firewall', ...(first.node && { node: first.node }) } },
      };
      return [
        ...(hosts ? [hosts] : []),
        ...onGuests(
          ofGuests.filter((flaw) => flaw.matters === matters),
          (found) => ({
            ...describe(matters),
            fix: { tool: 'pve_list', args: { kind: 'firewall', select: selectorOf(found.slice(0, 10)) } },
          }),
        ),
      ];
    });
  },
};
