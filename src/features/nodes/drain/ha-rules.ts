import type { Context } from '../../../cluster/context.ts';
import { readMaintenance } from '../../../cluster/placement/maintenance.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import type { HaAffinity } from '../../../guard/ha-affinity.ts';
import { getHaGroups } from '../../../pve/api/ha.ts';
import { splitList } from '../../../pve/values.ts';

/** The nodes that HA prefers or requires for a guest. */
export interface NodeAffinity {
  /** Names the group or rule, as in "HA group fast". */
  source: string;
  /** The priority of each node. Higher is preferred. */
  priorities: Map<string, number>;
  /** It may run on no other node. */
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
  inMaintenance: string[];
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

/** A node that the rule does not list ranks below all that it does. */
export function priorityOf(affinity: NodeAffinity | undefined, node: string): number {
  return affinity?.priorities.get(node) ?? -1;
}

export function noHaRules(): HaRules {
  return { affinities: new Map(), apart: [], inMaintenance: [] };
}

async function read(context: Context, ha: HaAffinity): Promise<HaRules> {
  const [resources, rules, inMaintenance] = await Promise.all([ha.resources(), ha.rules(), readMaintenance(context)]);
  // Proxmox VE 9 keeps using groups until every node is upgraded.
  const usesGroups = [...resources.values()].some(({ group }) => group);
  const groups = usesGroups ? await getHaGroups(context.api) : [];

  const found = { ...noHaRules(), inMaintenance };
  for (const [vmid, resource] of resources) {
    const group = groups.find((row) => row.group === resource.group);
    if (!group) continue;
    found.affinities.set(vmid, {
      source: `HA group ${group.group}`,
      priorities: prioritiesOf(group.nodes),
      strict: group.restricted ?? false,
      failback: !group.nofailback,
    });
  }
  for (const rule of rules) {
    const source = `HA rule ${rule.rule}`;
    const vmids = rule.vmids.filter((vmid) => resources.has(vmid));
    if (rule.affinity === 'negative') found.apart.push({ source, vmids });
    if (rule.type !== 'node-affinity') continue;
    for (const vmid of vmids) {
      const failback = resources.get(vmid)?.failback ?? true;
      found.affinities.set(vmid, {
        source,
        priorities: prioritiesOf(rule.nodes),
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
  context.warn(`HA's groups and rules were not checked, so HA may refuse a move or undo it: ${rules.message}`);
  return noHaRules();
}
