import { Failure } from '../../core/errors.ts';
import type { FirewallRule, RuleFields } from '../../pve/api/firewall.ts';
import { whyNotCompiled } from './match.ts';
import type { ClusterFirewall, GuestFirewall, NodeFirewall } from './model.ts';
import { couldNotRead, type Names } from './references.ts';

export type Level = 'cluster' | 'node' | 'guest';

/** The configs that a list of rules comes from: the cluster's alone, with a node's, or with a guest's. */
export interface Configs {
  cluster: ClusterFirewall;
  node?: NodeFirewall;
  guest?: GuestFirewall;
}

/** A rule in the order of evaluation. */
export interface PlacedRule {
  /** Whose list holds it, or holds the rule that brings its group in. */
  level: Level;
  /** Its position in that list. All rules of a group share the position of the rule that names the group. */
  pos: number;
  /** For a rule of a group, `rule.pos` is its position in the group. */
  rule: FirewallRule;
  group?: string;
  /** The interface that it is limited to. A group's rules take it from the rule that names the group. */
  iface?: string;
  /** Why Proxmox leaves it out. `broken` is for errors, and for names that do not exist. */
  skipped?: { kind: 'disabled' | 'broken' | 'empty'; why: string };
  /** It makes Proxmox's compiler give up half way, so what is in force cannot be told. */
  breaksGroup?: boolean;
}

/** Stands in the place of rules that could not be read. */
export interface UnreadRules {
  level: Level;
  pos?: number;
  group?: string;
  iface?: string;
  unread: Failure;
}

const LISTS = { cluster: "the cluster's", node: "the node's", guest: "the guest's" } as const;

const CRITERIA = ['source', 'dest', 'proto', 'dport', 'sport', 'icmp-type', 'iface'] as const;

/** Writes a rule as in `IN SSH(ACCEPT) source 10.0.0.0/24`. */
export function formatRule(rule: RuleFields): string {
  const action = rule.macro ? `${rule.macro}(${rule.action})` : rule.action;
  const criteria = CRITERIA.flatMap((name) => (rule[name] ? `${name} ${rule[name]}` : []));
  return [rule.type.toUpperCase(), action, ...criteria].join(' ');
}

/** Names a rule as in "the guest's rule 2 (IN DROP)". */
export function describeRule({ level, pos, rule, group }: PlacedRule): string {
  const place = `${LISTS[level]} rule ${pos}`;
  return group
    ? `rule ${rule.pos} of the group ${group} (${formatRule(rule)}), by ${place}`
    : `${place} (${formatRule(rule)})`;
}

export function describeUnread({ level, group, unread }: UnreadRules): string {
  return couldNotRead(group ? `the rules of the group ${group}` : `${LISTS[level]} rules`, unread);
}

/** A group's rules cannot see the aliases and IP sets of the guest that uses it. */
export function namesFor({ cluster, node, guest }: Configs, { group }: { group?: string }): Names {
  return { cluster, node, guest: group ? undefined : guest };
}

function whySkipped(names: Names, rule: FirewallRule): PlacedRule['skipped'] {
  if (!rule.enable) return { kind: 'disabled', why: 'it is disabled' };
  const errors = Object.entries(rule.errors ?? {}).map(([field, error]) => `${field}: ${error.trim()}`);
  if (errors.length > 0) return { kind: 'broken', why: `it has errors (${errors.sort().join('; ')})` };
  const why = rule.type === 'group' ? undefined : whyNotCompiled(names, rule);
  return why ? { kind: 'broken', why } : undefined;
}

function expandGroup(configs: Configs, placed: PlacedRule): (PlacedRule | UnreadRules)[] {
  const { level, pos, iface, rule } = placed;
  const { groups } = configs.cluster;
  const group = rule.action;
  const rules = groups instanceof Failure ? groups : groups.get(group);
  if (rules instanceof Failure) return [{ level, pos, group, iface, unread: rules }];
  if (!rules) {
    // Proxmox stores a group's name in lower case, but looks it up as the rule spells it.
    const hint = group === group.toLowerCase() ? '' : ', since a rule must name its group in lower case';
    return [{ ...placed, skipped: { kind: 'broken', why: `there is no group ${group}${hint}` } }];
  }
  if (rules.length === 0) return [{ ...placed, skipped: { kind: 'empty', why: `the group ${group} has no rules` } }];
  return rules.map((member) => {
    const skipped = whySkipped(namesFor(configs, { group }), member);
    const breaksGroup = skipped?.kind === 'broken' && !member.errors && member.type !== 'forward';
    return { level, pos, iface, group, rule: member, skipped, breaksGroup };
  });
}

/**
 * Lists rules in the order in which Proxmox tries them, with groups expanded. With a guest, they are the guest's alone.
 * Otherwise the node's come before the cluster's.
 */
export function placedRules(configs: Configs): (PlacedRule | UnreadRules)[] {
  const levels: Level[] = configs.guest ? ['guest'] : ['node', 'cluster'];
  return levels.flatMap((level) => {
    const rules = configs[level]?.rules ?? [];
    if (rules instanceof Failure) return [{ level, unread: rules }];
    return rules.flatMap((rule): (PlacedRule | UnreadRules)[] => {
      const placed = { level, pos: rule.pos, rule, iface: rule.iface, skipped: whySkipped(configs, rule) };
      return rule.type === 'group' && !placed.skipped ? expandGroup(configs, placed) : [placed];
    });
  });
}
