import * as z from 'zod';
import { percent } from '../../core/units.ts';
import type { GuestSummary } from '../guest.ts';
import type { ListedGuest } from '../inventory.ts';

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

/** The row is a plain literal, since spreading takes ten times as long and lists have thousands of rows. */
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
