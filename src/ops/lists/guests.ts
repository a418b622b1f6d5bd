import * as z from 'zod';
import { Failure } from '../../core/errors.ts';
import { didYouMean, quote } from '../../core/text.ts';
import { percent } from '../../core/units.ts';
import { agentEnabled, macsOf } from '../../pve/guest-config.ts';
import { readAddresses } from '../addresses.ts';
import type { Context } from '../context.ts';
import { selectGuests } from '../find-guest.ts';
import { type GuestSummary, readConfig } from '../guest.ts';
import { describeSilence, type ListedGuest } from '../inventory.ts';
import { askGuests, warnOfHiddenGuests } from '../survey/gaps.ts';
import { readBackupAges } from './backups.ts';
import type { Listing, Row, Scope } from './listing.ts';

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

/** A plain literal: spreading into it takes ten times as long, and lists have thousands. */
export function guestRow(guest: ListedGuest): GuestSummary & z.infer<typeof guestFigures> {
  const { vmid, name, node, type, state } = guest;
  const { cpus, maxcpu, cpu, mem, maxmem, maxdisk, uptime } = guest.figures;
  return {
    vmid,
    name,
    node,
    type,
    state,
    template: guest.template || undefined,
    cpus: cpus ?? maxcpu,
    cpu: uptime ? percent(cpu) : undefined,
    mem: uptime ? mem : undefined,
    uptime: uptime || undefined,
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

/** Shown when a selector asked for it and it is known. */
function backupAgeOf({ backupAge }: ListedGuest): number | 'none' | undefined {
  if (backupAge?.atLeast === Infinity) return 'none';
  return Number.isFinite(backupAge?.atMost) ? backupAge?.atMost : undefined;
}

export async function listGuests(context: Context, scope: Scope): Promise<Listing> {
  const { inventory, node, storage } = scope;
  const guests = storage
    ? await selectGuests(context, { ...inventory, guests: scope.guests }, `storage:${storage}`)
    : scope.guests;
  if (inventory.silent.size > 0 && (!node || inventory.silent.has(node))) {
    context.warn(
      `${describeSilence(inventory)}: the state of guests there is unknown, since what the cluster lists of them is stale. Names may be missing.`,
    );
  }
  await warnOfHiddenGuests(context);

  const byId = new Map<unknown, ListedGuest>(guests.map((guest) => [guest.vmid, guest]));
  const dated = guests.some(({ backupAge }) => backupAge) ? ['backup_age'] : [];
  const addBackupAges = async (rows: readonly Row[]): Promise<void> => {
    const ages = await readBackupAges(context, inventory);
    await ages.verify(rows.flatMap(({ vmid }) => byId.get(vmid) ?? []));
    for (const row of rows) {
      const guest = byId.get(row.vmid);
      row.backup_age = guest && backupAgeOf({ ...guest, backupAge: ages.of(guest) });
    }
  };
  const configured = new Set<unknown>();
  return {
    columns: ['vmid', 'name', 'node', 'type', 'state', ...Object.keys(guestFigures.shape), ...dated],
    rows: guests.map((guest) => Object.assign(guestRow(guest), { backup_age: backupAgeOf(guest) })),
    costly: dated.length > 0 ? { columns: dated, fill: addBackupAges } : undefined,
    isUnread: ({ vmid }, column) =>
      column === 'template' ? byId.get(vmid)?.template === undefined : !configured.has(vmid),
    async addFields(rows, fields) {
      const rowOf = new Map(rows.map((row) => [row.vmid, row]));
      const shown = rows.flatMap(({ vmid }) => byId.get(vmid) ?? []);
      const read = await askGuests(context, { inventory, guests: shown }, 'fields', (guest) =>
        readFields(context, guest, fields, rowOf.get(guest.vmid) ?? {}),
      );
      for (const { vmid } of read.keys()) configured.add(vmid);
      if (rows.length === 0 || read.size < rows.length) return;
      for (const field of fields.filter((name) => rows.every((row) => row[name] === undefined)))
        context.warn(
          `none of these guests has ${quote(field)}.${field === 'addresses' ? '' : didYouMean(field, ['addresses'])}`,
        );
    },
  };
}
