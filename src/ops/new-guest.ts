import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import { quote } from '../core/text.ts';
import { hasReason } from '../pve/errors.ts';
import { numeric } from '../pve/values.ts';
import type { Context } from './context.ts';
import { isFreeId } from './find-guest.ts';
import { describeSilence, guestsNamed, type Inventory, readInventory } from './inventory.ts';
import { type Job, once } from './jobs/job.ts';

const MAX_LOST_RACES = 50;

export function checkGuestName(name: string): void {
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

export function refuseNameInUse(context: Context, inventory: Inventory, name: string): void {
  const [holder] = guestsNamed(inventory, name);
  if (holder) {
    throw new Failure(
      'conflict',
      `the name ${name} is in use by guest ${holder.vmid} on ${holder.node}. Choose another, or give newid to have two guests of that name.`,
    );
  }
  if (inventory.guests.some((guest) => guest.name === undefined && inventory.silent.has(guest.node))) {
    context.warn(`${describeSilence(inventory)}, so the name ${name} may also be in use there.`);
  }
}

/** Keeps other jobs from the name, then checks once more that no guest has it. */
export async function reserveName(job: Job, name: string): Promise<void> {
  await once(job, 'name', z.string(), async () => {
    const rival = job.claim(`name ${name.toLowerCase()}`);
    if (rival)
      throw new Failure(
        'conflict',
        `job ${rival} is already making a guest named ${name}. Wait for it with pve_wait, or choose another name.`,
      );
    refuseNameInUse(job, await readInventory(job, { live: true }), name);
    return name;
  });
}

export function idTaken(vmid: number): Failure {
  return new Failure('conflict', `the id ${vmid} is taken. Choose another newid, or omit it to get a free one.`);
}

/** The lowest free id that `accept` takes. Proxmox reserves nothing, so it may be gone by the time it is used. */
export async function freeId(context: Context, accept: (vmid: number) => boolean = () => true): Promise<number> {
  const lowest = await context.api.get('/cluster/nextid', numeric);
  if (accept(lowest)) return lowest;
  const listed = new Set((await readInventory(context)).guests.map((guest) => guest.vmid));
  for (let vmid = lowest + 1; ; vmid++) {
    if (!listed.has(vmid) && accept(vmid) && (await isFreeId(context, vmid))) return vmid;
  }
}

/** The ways in which Proxmox tells the loser that someone else has the id. */
function lostRace(vmid: number): RegExp {
  return new RegExp(
    `\\b${vmid}(: config file| ) ?already exists|/${vmid}\\.conf' failed: File exists|-${vmid}\\.(conf|lock)' - got timeout`,
  );
}

/**
 * Runs `create` with the wanted id, or with free ones until it wins one. A lost id is someone else's,
 * so nothing is cleaned up.
 */
export async function withNewId(
  job: Job,
  wanted: number | undefined,
  create: (vmid: number, lost: RegExp) => Promise<void>,
): Promise<number> {
  const lost = new Set<number>();
  for (let race = 0; race < MAX_LOST_RACES; race++) {
    const vmid = await once(job, `id/${race}`, z.number(), async () => {
      if (wanted === undefined) return freeId(job, (id) => !lost.has(id) && !job.claim(`id ${id}`));
      if (job.claim(`id ${wanted}`)) throw idTaken(wanted);
      return wanted;
    });
    if (!job.recall(`lost/${vmid}`, z.boolean())) {
      const failure = await attempt(create(vmid, lostRace(vmid)));
      if (!failure) return vmid;
      if (!hasReason(failure, lostRace(vmid))) throw failure;
      if (wanted !== undefined) throw idTaken(wanted);
      job.remember(`lost/${vmid}`, true);
    }
    lost.add(vmid);
  }
  throw new Failure(
    'conflict',
    `others took each of ${MAX_LOST_RACES} free ids first. Give a newid from a range of your own.`,
  );
}
