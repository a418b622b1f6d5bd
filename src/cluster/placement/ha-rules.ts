import { attempt, Failure } from '../../core/errors.ts';
import { joinFirst } from '../../core/text.ts';
import type { HaAffinity } from '../../guard/ha-affinity.ts';
import { getHaGroups } from '../../pve/api/ha.ts';
import { splitList } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { uncheckedBy } from '../unchecked.ts';

/** The nodes that HA prefers, requires or avoids for a guest. */
export interface NodeAffinity {
  /** Names the group or rule, as in "HA group fast". */
  source: string;
  /** The listed nodes, each with its priority. Higher is preferred. */
  priorities: Map<string, number>;
  /** The listed nodes are those to avoid, and their priorities mean nothing. */
  negative: boolean;
  /** It may not run on a node that the rule avoids or does not list. */
  strict: boolean;
  /** HA moves it to a node of higher priority whenever there is one. */
  failback: boolean;
}

/** Guests that must each be on a different node. */
export interface GuestSet {
  source: string;
  vmids: number[];
}

/** HA's groups (Proxmox VE 8) and rules (9), in one form. */
export interface HaRules {
  affinities: Map<number, NodeAffinity>;
  apart: GuestSet[];
}

/** Parses a list such as `oak:2,elm`. */
function prioritiesOf(nodes: string | undefined): Map<string, number> {
  return new Map(
    splitList(nodes).map((entry) => {
      const [node = '', priority = 0] = entry.split(':');
      return [node, Number(priority)];
    }),
  );
}

/** A node that the rule avoids or does not list ranks below all others. */
export function priorityOf(affinity: NodeAffinity | undefined, node: string): number {
  if (affinity?.negative) return affinity.priorities.has(node) ? -1 : 0;
  return affinity?.priorities.get(node) ?? -1;
}

/** What the rule says against a node. Only a strict rule forbids it. */
export function objectionOf(affinity: NodeAffinity, node: string): string | undefined {
  if (priorityOf(affinity, node) >= 0) return undefined;
  const { source, negative, strict, priorities } = affinity;
  if (negative) return `${source} ${strict ? 'keeps it off' : 'avoids'} ${node}`;
  return `${source} ${strict ? 'allows only' : 'prefers'} ${joinFirst([...priorities.keys()])}`;
}

export function noHaRules(): HaRules {
  return { affinities: new Map(), apart: [] };
}

async function read(context: Context, ha: HaAffinity): Promise<HaRules> {
  const [resources, rules] = await Promise.all([ha.resources(), ha.rules()]);
  // Proxmox VE 9 keeps using groups until every node is upgraded.
  const usesGroups = [...resources.values()].some(({ group }) => group);
  const groups = usesGroups ? await getHaGroups(context.api) : [];

  const found = noHaRules();
  for (const [vmid, resource] of resources) {
    const group = groups.find((row) => row.group === resource.group);
    if (!group) continue;
    found.affinities.set(vmid, {
      source: `HA group ${group.group}`,
      priorities: prioritiesOf(group.nodes),
      negative: false,
      strict: group.restricted ?? false,
      failback: !group.nofailback,
    });
  }
  for (const rule of rules) {
    const source = `HA rule ${rule.rule}`;
    const vmids = rule.vmids.filter((vmid) => resources.has(vmid));
    const negative = rule.affinity === 'negative';
    if (rule.type === 'resource-affinity' && negative) found.apart.push({ source, vmids });
    if (rule.type !== 'node-affinity') continue;
    for (const vmid of vmids) {
      const failback = resources.get(vmid)?.failback ?? true;
      found.affinities.set(vmid, {
        source,
        priorities: prioritiesOf(rule.nodes),
        negative,
        strict: rule.strict ?? false,
        failback,
      });
    }
  }
  return found;
}

/** A login that may not read them gets a warning, and no rules. */
export async function readHaRules(context: Context, ha: HaAffinity): Promise<HaRules> {
  const rules = await attempt(read(context, ha));
  if (!(rules instanceof Failure)) return rules;
  if (rules.code !== 'forbidden') throw rules;
  context.warn(
    `HA's groups and rules were not checked, so HA may refuse a move or undo it: ${rules.message}`,
    uncheckedBy(rules, "HA's groups and rules, by which HA may refuse a move or undo it"),
  );
  return noHaRules();
}
