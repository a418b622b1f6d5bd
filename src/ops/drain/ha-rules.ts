import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { flag, maybe, splitList, text } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { readMaintenance } from '../migrate/maintenance.ts';
import { readVersion } from '../version.ts';

/** Where HA wants a guest. */
export interface NodeAffinity {
  /** As in "HA group fast". */
  source: string;
  /** Higher wins. */
  priorities: Map<string, number>;
  /** It may run on no other node. */
  strict: boolean;
  /** HA moves it to a node of higher priority whenever there is one. */
  failback: boolean;
}

/** Guests that belong on one node, or each on a node of its own. */
export interface GuestSet {
  source: string;
  vmids: number[];
}

/** HA's groups (Proxmox VE 8) and rules (9), in one form. */
export interface HaRules {
  affinities: Map<number, NodeAffinity>;
  together: GuestSet[];
  apart: GuestSet[];
  inMaintenance: string[];
}

const resourceRows = z.array(z.object({ sid: text, group: maybe(text), state: maybe(text), failback: maybe(flag) }));
const groupRows = z.array(
  z.object({ group: text, nodes: maybe(text), restricted: maybe(flag), nofailback: maybe(flag) }),
);
const ruleRows = z.array(
  z.object({
    rule: text,
    type: text,
    resources: maybe(text),
    nodes: maybe(text),
    affinity: maybe(text),
    strict: maybe(flag),
    disable: maybe(flag),
    errors: z.unknown().optional(),
  }),
);

const vmidOf = (sid: string): number => Number(sid.split(':').at(-1));

/** From `oak:2,elm`. */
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
  return { affinities: new Map(), together: [], apart: [], inMaintenance: [] };
}

async function read(context: Context): Promise<HaRules> {
  const { api } = context;
  const [{ major }, listed, inMaintenance] = await Promise.all([
    readVersion(api),
    api.get('/cluster/ha/resources', resourceRows),
    readMaintenance(context),
  ]);
  const resources = new Map(listed.filter(({ state }) => state !== 'ignored').map((row) => [vmidOf(row.sid), row]));
  // Proxmox VE 9 keeps using groups until every node is upgraded.
  const groups = listed.some(({ group }) => group) ? await api.get('/cluster/ha/groups', groupRows) : [];
  const rules = major >= 9 ? await api.get('/cluster/ha/rules', ruleRows) : [];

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
  // HA drops the rules that contradict others, and lists them with `errors`.
  for (const rule of rules.filter(({ disable, errors }) => !disable && !errors)) {
    const source = `HA rule ${rule.rule}`;
    const vmids = splitList(rule.resources)
      .map(vmidOf)
      .filter((vmid) => resources.has(vmid));
    if (rule.type === 'resource-affinity')
      found[rule.affinity === 'positive' ? 'together' : 'apart'].push({ source, vmids });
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
export async function readHaRules(context: Context): Promise<HaRules> {
  const rules = await attempt(read(context));
  if (!(rules instanceof Failure)) return rules;
  if (rules.code !== 'forbidden') throw rules;
  context.warn(
    `HA's groups and rules were not checked, so HA may refuse a move, undo it, or move other guests along: ${rules.message}`,
  );
  return noHaRules();
}
