import type { Context } from '../../../../cluster/context.ts';
import { readConfig } from '../../../../cluster/guest.ts';
import type { ListedGuest } from '../../../../cluster/inventory.ts';
import type { GuestConfig } from '../../../../pve/guest-config.ts';
import type { Target } from './check.ts';

const reads = new WeakMap<Target, Map<number, Promise<GuestConfig>>>();

/** A guest's config in effect, which is read once however many checks need it. */
export function configOf(context: Context, target: Target, guest: ListedGuest): Promise<GuestConfig> {
  const configs = reads.get(target) ?? new Map<number, Promise<GuestConfig>>();
  const config = configs.get(guest.vmid) ?? readConfig(context, guest);
  reads.set(target, configs.set(guest.vmid, config));
  return config;
}
