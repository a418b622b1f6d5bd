import * as z from 'zod';
import { percent } from '../../core/units.ts';
import { AUDIT, grantLine } from '../../pve/privileges.ts';
import type { Context } from '../context.ts';
import { describeSilence, whyDead } from '../inventory.ts';
import type { Scope } from './scope.ts';

/** Sizes are bytes, `cpu` is percent of all cores, `uptime` is seconds. `disk` is the root filesystem. */
export const nodeRow = z.object({
  node: z.string(),
  state: z.string(),
  cpus: z.number().optional(),
  cpu: z.number().optional(),
  mem: z.number().optional(),
  maxmem: z.number().optional(),
  disk: z.number().optional(),
  maxdisk: z.number().optional(),
  uptime: z.number().optional(),
});

export type NodeRow = z.infer<typeof nodeRow>;

export function staleWarning(node: string): string {
  return `node ${node} is listed as online, but its figures and its guests' states are stale, so they are given as unknown.`;
}

export function nodeRows(context: Context, { inventory, node: only }: Scope): NodeRow[] {
  const nodes = inventory.nodes.filter(({ node }) => !only || node === only);
  if (nodes.some(({ node }) => inventory.silent.has(node))) context.warn(`${describeSilence(inventory)}.`);
  const hung = nodes.filter(({ node, state }) => state === 'online' && whyDead(inventory, node));
  for (const { node } of hung) context.warn(staleWarning(node));
  for (const { node } of nodes.filter(({ node, state }) => state === 'unknown' && !whyDead(inventory, node)))
    context.warn(`node ${node} has not reported lately, so its load is unknown.`);
  if (nodes.some(({ state, figures }) => state === 'online' && figures.maxmem === undefined)) {
    context.warn(
      `load and memory are hidden without ${AUDIT.node}. To show them: ${grantLine(context.api.login, '/nodes', AUDIT.node)}`,
      { what: 'load and memory', privilege: AUDIT.node },
    );
  }
  return nodes.map((listed) => {
    const { node, figures } = listed;
    const { maxcpu, cpu, mem, maxmem, disk, maxdisk, uptime } = figures;
    const state = hung.includes(listed) ? 'unknown' : listed.state;
    return {
      node,
      state,
      ...(state === 'online' ? { cpus: maxcpu, cpu: percent(cpu), mem, maxmem, disk, maxdisk, uptime } : {}),
    };
  });
}
