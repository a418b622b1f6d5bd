import * as z from 'zod';
import { type GuestAddress, guestPath } from '../request.ts';
import { flag, maybe, text } from '../values.ts';
import { pendingRows, statusFields } from './guests.ts';
import type { Reader } from './reader.ts';

const status = statusFields.extend({ ha: maybe(z.object({ managed: maybe(flag), state: maybe(text) })) });

const feature = z.object({ hasFeature: flag });

export function getGuestStatus(api: Reader, guest: GuestAddress, withinMs?: number): Promise<z.infer<typeof status>> {
  return api.get(guestPath(guest, '/status/current'), status, undefined, withinMs);
}

export function getFeature(
  api: Reader,
  guest: GuestAddress,
  params: { feature: string; snapname?: string },
): Promise<z.infer<typeof feature>> {
  return api.get(guestPath(guest, '/feature'), feature, params);
}

/** Reads the current and pending values of a VM's cloud-init drive. */
export function getCloudInit(api: Reader, guest: GuestAddress): Promise<z.infer<typeof pendingRows>> {
  return api.get(guestPath(guest, '/cloudinit'), pendingRows);
}
