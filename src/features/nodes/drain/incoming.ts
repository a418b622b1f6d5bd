import { label } from '../../../cluster/guest.ts';
import { type ListedGuest, readInventory } from '../../../cluster/inventory.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import { isMoving } from '../../guests/migrate/index.ts';

const MAX_WAIT_MS = 5 * 60_000;

export interface Incoming {
  guests: ListedGuest[];
  /** What jobs have sent to the node, and has not arrived. */
  sent: string[];
  /** Guests that someone else is migrating. Proxmox lists them on their old node, and does not say where they go. */
  possible: string[];
}

async function readIncoming(job: Job, node: string): Promise<Incoming> {
  // This is read before the guest list, or a guest could arrive and its job end between the two reads.
  const underWay = job.api.drains.underWay();
  const { guests } = await readInventory(job, { ask: 'none' });
  const listed = (vmid?: number): ListedGuest | undefined => guests.find((guest) => guest.vmid === vmid);
  const sent = underWay
    .filter((move) => move.node === node && move.job !== job.id && listed(move.vmid)?.node !== node)
    .map(({ vmid, job: sender }) => (vmid ? label(listed(vmid) ?? { vmid }) : `the guests of job ${sender}`));
  const isKnown = (guest: ListedGuest): boolean =>
    underWay.some((move) => move.vmid === guest.vmid && move.node !== guest.node);
  const possible = guests.filter((guest) => guest.node !== node && isMoving(guest) && !isKnown(guest)).map(label);
  return { guests, sent, possible };
}

type MayStay = (guest: ListedGuest) => boolean;

/** Waits until no guest may be on its way to the node, or until one is there that may not stay. Gives the last reading. */
export async function awaitIncoming(job: Job, node: string, mayStay: MayStay = () => false): Promise<Incoming> {
  const began = job.clock.now();
  return until(job, async () => {
    const incoming = await readIncoming(job, node);
    const awaited = [...incoming.sent, ...incoming.possible];
    const isSettled = awaited.length === 0 || incoming.guests.some((guest) => guest.node === node && !mayStay(guest));
    if (isSettled || job.clock.now() - began >= MAX_WAIT_MS) return incoming;
    job.progress(`waiting for ${joinFirst(awaited)}, which may be bound for ${node}`);
    return undefined;
  });
}

export async function requireEmpty(job: Job, node: string, mayStay: MayStay = () => false): Promise<void> {
  const { guests, sent, possible } = await awaitIncoming(job, node, mayStay);
  const here = guests.filter((guest) => guest.node === node && !mayStay(guest));
  if (here.length > 0) throw new Failure('conflict', `${joinFirst(here.map(label))} came to ${node} meanwhile.`);
  const moving = [...sent, ...possible];
  if (moving.length > 0)
    throw new Failure('conflict', `the migration of ${joinFirst(moving)} has not ended, and may be bound for ${node}.`);
}
