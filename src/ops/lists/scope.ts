import type { Context } from '../context.ts';
import { selectGuests } from '../find-guest.ts';
import { checkNode, readInventory } from '../inventory.ts';
import type { ListQuery, Scope } from './listing.ts';

/** Resolves a query's node and selector. Nodes are asked about their guests only where guests matter. */
export async function openScope(context: Context, query: ListQuery, aboutGuests = false): Promise<Scope> {
  const { node, select } = query;
  const inventory = await readInventory(context, aboutGuests || select ? { exactStates: true } : { ask: 'none' });
  if (node) checkNode(inventory, node);
  const here = inventory.guests.filter((guest) => !node || guest.node === node);
  const guests = select ? await selectGuests(context, { ...inventory, guests: here }, select) : here;
  return { ...query, inventory, guests };
}
