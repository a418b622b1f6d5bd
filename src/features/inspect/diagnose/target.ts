import type { Context } from '../../../cluster/context.ts';
import { sweepDeadline } from '../../../cluster/gaps.ts';
import { label } from '../../../cluster/guest.ts';
import { findGuest } from '../../../cluster/guests/find-guest.ts';
import {
  checkNode,
  guestsNamed,
  type Inventory,
  type ListedGuest,
  readInventory,
  whyDead,
} from '../../../cluster/inventory.ts';
import type { Target } from './checks/check.ts';

export interface TargetQuery {
  vmid?: string;
  node?: string;
}

/** Unlike other tools, this one also has an answer for a guest whose node is dead. */
async function findSubject(context: Context, inventory: Inventory, reference: string): Promise<ListedGuest> {
  const [hint, rival] = /^\d+$/.test(reference)
    ? inventory.guests.filter(({ vmid }) => vmid === Number(reference))
    : guestsNamed(inventory, reference);
  if (hint && !rival && whyDead(inventory, hint.node)) return hint;
  const { guest, listed } = await findGuest(context, reference, { toShow: true });
  const { name, state, lock, template } = guest;
  return { ...listed, name, state, lock, template, figures: guest };
}

export async function readTarget(context: Context, { vmid, node }: TargetQuery): Promise<Target> {
  const deadline = sweepDeadline(context);
  // Each node is pinged once here, so that no check has to wait for a hung one.
  const inventory = await readInventory(context, { exactStates: true, probe: () => true });
  if (node) checkNode(inventory, node);
  const here = inventory.guests.filter((guest) => guest.node === (node ?? guest.node));
  const guest = vmid === undefined ? undefined : await findSubject(context, inventory, vmid);
  if (guest && node && guest.node !== node) context.warn(`${label(guest)} is on ${guest.node}, not on ${node}.`);
  const guests = guest ? [guest] : here;
  const isLive = (each: { node: string }): boolean => !whyDead(inventory, each.node);
  const live = {
    inventory: { ...inventory, nodes: inventory.nodes.filter(isLive) },
    node: guest?.node ?? node,
    guests: guests.filter(isLive),
  };
  return { inventory, live, guests, guest, deadline };
}
