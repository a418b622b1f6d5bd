import { grantLine } from '../pve/privileges.ts';
import type { Context } from './context.ts';
import { percent } from './guest-list.ts';
import { checkNode, describeSilence, readInventory } from './inventory.ts';
import type { Listing, ListQuery } from './listing.ts';

export async function listNodes(context: Context, query: ListQuery): Promise<Listing> {
  const inventory = await readInventory(context, { ask: 'none' });
  if (query.node) checkNode(inventory, query.node);
  const nodes = inventory.nodes.filter(({ node }) => !query.node || node === query.node);
  if (nodes.some(({ node }) => inventory.silent.has(node))) context.warn(`${describeSilence(inventory)}.`);
  if (nodes.some(({ state, figures }) => state === 'online' && figures.maxmem === undefined)) {
    context.warn(
      `load and memory are hidden without Sys.Audit. To show them: ${grantLine(context.api.login, '/nodes', 'Sys.Audit')}`,
    );
  }
  return {
    columns: ['node', 'state', 'cpus', 'cpu', 'mem', 'maxmem', 'disk', 'maxdisk', 'uptime'],
    rows: nodes.map(({ node, state, figures: { maxcpu, cpu, mem, maxmem, disk, maxdisk, uptime } }) => ({
      node,
      state,
      ...(state === 'online' ? { cpus: maxcpu, cpu: percent(cpu), mem, maxmem, disk, maxdisk, uptime } : {}),
    })),
  };
}
