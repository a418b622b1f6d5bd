import * as z from 'zod';
import { mapLimited } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { didYouMean, plural, quote, some } from '../core/text.ts';
import { agentEnabled, macsOf } from '../pve/guest-config.ts';
import { readAddresses } from './addresses.ts';
import type { Context } from './context.ts';
import { selectGuests } from './find-guest.ts';
import { type GuestSummary, readConfig, summaryOf } from './guest.ts';
import { checkNode, describeSilence, type ListedGuest, readInventory } from './inventory.ts';
import type { Listing, ListQuery, Row } from './listing.ts';
import { whyGuestsMayBeHidden } from './permissions.ts';

/** Sizes are bytes, `cpu` is percent of the guest's cores, `uptime` is seconds. */
export const guestFigures = z.object({
  template: z.boolean().optional(),
  cpus: z.number().optional(),
  cpu: z.number().optional(),
  mem: z.number().optional(),
  maxmem: z.number().optional(),
  maxdisk: z.number().optional(),
  uptime: z.number().optional(),
  tags: z.array(z.string()).optional(),
  pool: z.string().optional(),
  ha: z.string().optional(),
  lock: z.string().optional(),
});

export function percent(fraction: number | undefined): number | undefined {
  return fraction === undefined ? undefined : Math.round(fraction * 1000) / 10;
}

export function guestRow(guest: ListedGuest): GuestSummary & z.infer<typeof guestFigures> {
  const { cpus, maxcpu, cpu, mem, maxmem, maxdisk, uptime } = guest.figures;
  return {
    ...summaryOf(guest),
    template: guest.template || undefined,
    cpus: cpus ?? maxcpu,
    ...(uptime ? { cpu: percent(cpu), mem, uptime } : {}),
    maxmem,
    maxdisk,
    tags: guest.tags.length > 0 ? [...guest.tags] : undefined,
    pool: guest.pool,
    ha: guest.ha,
    lock: guest.lock,
  };
}

async function readFields(context: Context, guest: ListedGuest, fields: readonly string[], into: Row): Promise<void> {
  const config = await readConfig(context, guest);
  for (const field of fields) if (Object.hasOwn(config, field)) into[field] = config[field];
  if (!fields.includes('addresses') || guest.state !== 'running') return;
  if (guest.type === 'vm' && !agentEnabled(config)) throw new Failure('failed', 'the guest agent is not enabled.');
  into.addresses = await readAddresses(context, guest, macsOf(config));
}

export async function listGuests(context: Context, { select, node }: ListQuery): Promise<Listing> {
  const inventory = await readInventory(context, { exactStates: true });
  if (node) checkNode(inventory, node);
  const here = { ...inventory, guests: inventory.guests.filter((guest) => !node || guest.node === node) };
  const guests = select ? selectGuests(context, here, select) : here.guests;
  if (inventory.silent.size > 0 && (!node || inventory.silent.has(node))) {
    context.warn(`${describeSilence(inventory)}: the state of guests there is unknown, and names may be missing.`);
  }
  const hidden = guests.length === 0 && (await whyGuestsMayBeHidden(context));
  if (hidden) context.warn(hidden);

  const byId = new Map<unknown, ListedGuest>(guests.map((guest) => [guest.vmid, guest]));
  return {
    columns: ['vmid', 'name', 'node', 'type', 'state', ...Object.keys(guestFigures.shape)],
    rows: guests.map(guestRow),
    async addFields(rows, fields) {
      const gaps = new Map<string, number[]>();
      await mapLimited(rows, 8, async (row) => {
        const guest = byId.get(row.vmid);
        if (!guest || inventory.silent.has(guest.node)) return;
        const failure = await attempt(readFields(context, guest, fields, row));
        if (failure) gaps.set(failure.message, [...(gaps.get(failure.message) ?? []), guest.vmid]);
      });
      const absent = fields.filter(
        (field) => gaps.size === 0 && rows.length > 0 && rows.every((row) => row[field] === undefined),
      );
      for (const field of absent)
        context.warn(
          `none of these guests has ${quote(field)}.${field === 'addresses' ? '' : didYouMean(field, ['addresses'])}`,
        );
      for (const [why, vmids] of gaps)
        context.warn(`fields are missing for ${plural(vmids.length, 'guest')} (${some(vmids)}): ${why}`);
    },
  };
}
