import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import type { Context } from '../context.ts';
import { describeSilence, guestsNamed, type Inventory } from '../inventory.ts';

export function checkGuestName(name: string): void {
  if (/^\d+$/.test(name))
    throw new Failure('invalid_input', `name ${quote(name)} would be taken for an id. Put a letter in it.`);
  if (name.length <= 253 && name.split('.').every((part) => /^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$/i.test(part))) return;
  const repaired = name
    .replace(/[^a-z0-9]+/gi, '-')
    .slice(0, 63)
    .replace(/^-|-$/g, '');
  throw new Failure(
    'invalid_input',
    `name ${quote(name)} is not a DNS name: use letters, digits, inner hyphens and dots${repaired ? `, as in ${repaired}` : ''}.`,
  );
}

/** What a copy is called unless it is given a name. */
export function copyName(source: { vmid: number; name?: string }, vmid: number): string {
  return `${(source.name ?? String(source.vmid)).replace(/[^a-z0-9-]+/gi, '-').slice(0, 50)}-${vmid}`;
}

export interface NameUse {
  /** The guest that may have the name. */
  except?: number;
  remedy?: string;
}

export function refuseNameInUse(
  context: Context,
  inventory: Inventory,
  name: string,
  { except, remedy = 'Choose another, or give newid to have two guests of that name.' }: NameUse = {},
): void {
  const holder = guestsNamed(inventory, name).find(({ vmid }) => vmid !== except);
  if (holder)
    throw new Failure('conflict', `the name ${name} is in use by guest ${holder.vmid} on ${holder.node}. ${remedy}`);
  if (inventory.guests.some((guest) => guest.name === undefined && inventory.silent.has(guest.node))) {
    context.warn(`${describeSilence(inventory)}, so the name ${name} may also be in use there.`);
  }
}
