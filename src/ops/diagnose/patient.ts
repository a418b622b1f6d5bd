import * as z from 'zod';
import { attempt, Failure } from '../../core/errors.ts';
import { path } from '../../pve/request.ts';
import type { Context } from '../context.ts';
import { findGuest } from '../find-guest.ts';
import { label } from '../guest.ts';
import { guestsNamed, type Inventory, type ListedGuest, whyDead } from '../inventory.ts';
import { openScope } from '../lists/scope.ts';
import { sweepDeadline } from '../survey/gaps.ts';
import type { Patient } from './check.ts';

export interface Complaint {
  vmid?: string;
  node?: string;
}

/** The cluster goes on listing a hung node as online. Asking each once spares every check the wait. */
async function noteHungNodes({ api }: Context, inventory: Inventory): Promise<void> {
  const asked = inventory.nodes.filter(({ node }) => !whyDead(inventory, node));
  await Promise.all(
    asked.map(async ({ node }) => {
      const answer = await attempt(api.get(path`/nodes/${node}/version`, z.unknown()));
      if (answer instanceof Failure) inventory.silent.set(node, 'does not answer');
    }),
  );
}

/** Unlike other tools, this one also has an answer for a guest whose node is dead. */
async function findPatient(context: Context, inventory: Inventory, reference: string): Promise<ListedGuest> {
  const [hint, rival] = /^\d+$/.test(reference)
    ? inventory.guests.filter(({ vmid }) => vmid === Number(reference))
    : guestsNamed(inventory, reference);
  if (hint && !rival && whyDead(inventory, hint.node)) return hint;
  const { guest, listed } = await findGuest(context, reference);
  const { name, state, lock, template } = guest;
  return { ...listed, name, state, lock, template, figures: guest };
}

export async function admit(context: Context, { vmid, node }: Complaint): Promise<Patient> {
  const deadline = sweepDeadline(context);
  const { inventory, guests: here } = await openScope(context, { node }, true);
  await noteHungNodes(context, inventory);
  const guest = vmid === undefined ? undefined : await findPatient(context, inventory, vmid);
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

/** The nodes in question that answer. */
export function liveNodes({ live }: Patient): Inventory['nodes'] {
  return live.inventory.nodes.filter(({ node }) => node === (live.node ?? node));
}

/** The nodes in question that cannot be asked, each with the reason. */
export function deadNodes({ inventory, live }: Patient): { node: string; why: string }[] {
  return inventory.nodes.flatMap(({ node }) => {
    const why = whyDead(inventory, node);
    return why && node === (live.node ?? node) ? { node, why } : [];
  });
}
