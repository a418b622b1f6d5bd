import * as z from 'zod';
import { Failure } from '../../core/errors.ts';
import { isSelector, selectsByState } from '../../core/selector.ts';
import { joinFirst, quote } from '../../core/text.ts';
import type { Context } from '../context.ts';
import { label } from '../guest.ts';
import { requireGuests } from '../guests/find-guest.ts';
import type { Inventory, ListedGuest } from '../inventory.ts';
import type { GuestSet } from './ha-rules.ts';

/** A `GuestSet` as a job stores it. */
export const guestSet = z.object({ source: z.string(), vmids: z.array(z.number()) });

/** Guests that are named one by one, as in `["dns-a", "dns-b"]`, are one set. */
function selectorsOf(entries: readonly string[]): string[] {
  const single = entries.filter((entry) => !isSelector(entry) && !/[*?]|^\d+-\d+$/.test(entry));
  return [...entries.filter((entry) => !single.includes(entry)), ...(single.length > 0 ? [single.join()] : [])];
}

/** Whether the inventory for `selectApart` must be read with `exactStates`. */
export function apartNeedsStates(entries: readonly string[] = []): boolean {
  return selectorsOf(entries).some(selectsByState);
}

/** The sets that an `apart` argument names. Given to `Targets`, they also make their members move in turn. */
export function selectApart(
  context: Context,
  inventory: Inventory,
  entries: readonly string[] = [],
): Promise<GuestSet[]> {
  const select = async (selector: string): Promise<GuestSet> => {
    const source = `apart ${quote(selector)}`;
    const { guests, undecided } = await requireGuests(context, inventory, selector, source);
    // A guest that may match is kept apart too, since that does no harm.
    const vmids = [...guests, ...undecided].map(({ vmid }) => vmid);
    if (vmids.length === 1)
      context.warn(
        `${source} matches one guest, so it keeps nothing apart. One selector must match all of a set, as in vmid:120,121.`,
      );
    return { source, vmids };
  };
  return Promise.all(selectorsOf(entries).map(select));
}

/** Refuses to send two members of a set to one named node, since the call would contradict itself. */
export function refuseOneTarget(sets: readonly GuestSet[], guests: readonly ListedGuest[], target: string): void {
  for (const { source, vmids } of sets) {
    const members = guests.filter(({ vmid }) => vmids.includes(vmid));
    if (members.length > 1)
      throw new Failure(
        'invalid_input',
        `${source} keeps ${joinFirst(members.map(label))} on different nodes, so they cannot all go to ${target}. Omit target, or select one of them.`,
      );
  }
}

/** Warns of each set that has two of these guests on one node. */
export function warnOfNeighbours(
  context: Context,
  sets: readonly GuestSet[],
  guests: readonly Pick<ListedGuest, 'vmid' | 'name' | 'node'>[],
): void {
  for (const { source, vmids } of sets) {
    const members = guests.filter((guest) => vmids.includes(guest.vmid));
    const sharing = members.filter((guest) => members.some((other) => other !== guest && other.node === guest.node));
    if (sharing.length > 0)
      context.warn(
        `${source} does not hold: ${joinFirst(sharing.map((guest) => `${label(guest)} is on ${guest.node}`))}.`,
      );
  }
}
