import type { Context } from '../context.ts';
import { selectGuests } from '../find-guest.ts';
import { checkNode, readInventory } from '../inventory.ts';
import type { ListQuery, Scope } from './listing.ts';

/** What an answer takes from the cluster's cached list: the states of guests, the figures of nodes, or neither. */
export type Shown = 'guests' | 'nodes' | 'neither';

/** Resolves a query's node and selector. Nodes are asked only where their cached figures would be shown or decide. */
export async function openScope(context: Context, query: ListQuery, shown: Shown = 'neither'): Promise<Scope> {
  const { node, select } = query;
  const aboutGuests = shown === 'guests' || !!select;
  const inventory = await readInventory(context, {
    ...(aboutGuests ? { exactStates: true } : { ask: 'none' }),
    probe: (name) => (aboutGuests || shown === 'nodes') && name === (node ?? name),
  });
  if (node) checkNode(inventory, node);
  const here = inventory.guests.filter((guest) => !node || guest.node === node);
  const guests = select ? await selectGuests(context, { ...inventory, guests: here }, select) : here;
  return { ...query, inventory, guests };
}
