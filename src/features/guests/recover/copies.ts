import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import type { Inventory, ListedGuest } from '../../../cluster/inventory.ts';
import { readConfigsOf } from '../../../cluster/node-commands/reads.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { type GuestConfig, macsOf } from '../../../pve/guest-config.ts';

/** Warns of guests on other nodes that have the MAC address of one to be recovered, as its restored backup does. */
export async function warnOfCopies(
  context: Context,
  { guests, silent }: Inventory,
  recovered: readonly { guest: ListedGuest; config: GuestConfig }[],
): Promise<void> {
  const others = guests.filter(({ node }) => !silent.has(node));
  const holders = new Map<string, ListedGuest>();
  const unread: string[] = [];
  await mapLimited([...new Set(others.map(({ node }) => node))], 8, async (node) => {
    const configs = await attempt(readConfigsOf(context, node, node));
    if (configs instanceof Failure) unread.push(node);
    else for (const other of others) for (const mac of macsOf(configs.get(other.vmid) ?? {})) holders.set(mac, other);
  });
  if (unread.length > 0)
    context.warn(`whether ${joinFirst(unread.sort())} has a restored copy of a recovered guest could not be read.`);
  for (const { guest, config } of recovered) {
    const [copy] = macsOf(config).flatMap((mac) => holders.get(mac) ?? []);
    if (copy) context.warn(`${label(copy)} has a MAC address of ${label(guest)}, and may be a copy. Do not run both.`);
  }
}
