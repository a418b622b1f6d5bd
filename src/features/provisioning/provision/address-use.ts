import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { readRankedAddresses } from '../../../cluster/guests/addresses.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { limiter, mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import { getGuestConfig } from '../../../pve/api/guests.ts';
import { agentEnabled, macsOf, staticAddressesOf } from '../../../pve/guest-config.ts';
import { hostOf } from './numbering.ts';

/** An agent that does not answer blocks one of a node's three API workers. */
const AGENTS_AT_ONCE = 2;

/**
 * Refuses an address that comes twice, that any guest's config holds, or that a running guest reports on a NIC.
 * Warns of the guests whose config cannot be read.
 */
export async function refuseAddressesInUse(
  context: Context,
  wanted: readonly string[],
  askGuests = true,
): Promise<void> {
  if (wanted.length === 0) return;
  const twice = wanted.find((address, index) => wanted.indexOf(address) < index);
  if (twice)
    throw new Failure('conflict', `the address ${twice} would be given twice. Give each guest its own, with ip.`);
  const { guests, silent } = await readInventory(context, { ask: 'none' });
  const unread: string[] = [];
  const inTurn = limiter(AGENTS_AT_ONCE);
  const holders = await mapLimited(guests, 8, async (guest) => {
    const config = silent.has(guest.node)
      ? undefined
      : await attempt(getGuestConfig(context.api, guest, {}, OPTIONAL_READ_MS));
    if (!config || config instanceof Failure) {
      if (config?.code !== 'not_found') unread.push(`${guest.vmid} on ${guest.node}`);
      return [];
    }
    const configured = staticAddressesOf(config)
      .filter(({ cidr }) => wanted.includes(hostOf(cidr)))
      .map(({ key, cidr }) => `${hostOf(cidr)} is configured in ${key} of ${label(guest)}`);
    const canTell = guest.state === 'running' && (guest.type === 'container' || agentEnabled(config));
    if (configured.length > 0 || !askGuests || !canTell) return configured;
    const reported = await inTurn(() => attempt(readRankedAddresses(context, guest, macsOf(config))));
    return (reported instanceof Failure ? [] : reported)
      .filter(({ address, nic }) => nic && wanted.includes(hostOf(address)))
      .map(({ address }) => `${address} is in use by ${label(guest)}, which reports it`);
  });
  if (holders.flat().length > 0) throw new Failure('conflict', `${joinFirst(holders.flat())}. Give another ip.`);
  if (unread.length > 0)
    context.warn(`the static addresses may be in use by guests that could not be read: ${joinFirst(unread.sort())}.`);
  const hidden = await whyGuestsMayBeHidden(context);
  if (hidden) context.warn(`the static addresses may be in use by hidden guests: ${hidden}`);
}

/** Reserves the addresses against other jobs, then checks once more that no guest's config has them. */
export async function reserveAddresses(job: Job, wanted: readonly string[]): Promise<void> {
  for (const address of wanted) {
    const rival = job.claim(`address ${address}`);
    if (rival) throw new Failure('conflict', `job ${rival} is already giving ${address} to a guest. Give another ip.`);
  }
  await refuseAddressesInUse(job, wanted, false);
}
