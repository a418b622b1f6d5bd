import * as z from 'zod';
import { Failure } from '../core/errors.ts';
import { getFeature, getGuestStatus } from '../pve/api/guest-status.ts';
import { getGuestConfig, getPending, getSnapshots, type ListedSnapshot, type StatusFields } from '../pve/api/guests.ts';
import type { GuestConfig } from '../pve/guest-config.ts';
import type { GuestAddress } from '../pve/request.ts';
import type { Context } from './context.ts';

/** How every result names a guest. */
export const guestSummary = z.object({
  vmid: z.int(),
  name: z.string().optional(),
  node: z.string(),
  type: z.enum(['vm', 'container']),
  state: z.string(),
});

export type GuestSummary = z.infer<typeof guestSummary>;

export function summaryOf({ vmid, name, node, type, state }: GuestSummary): GuestSummary {
  return { vmid, name, node, type, state };
}

export function label({ vmid, name }: { vmid: number; name?: string }): string {
  return name ? `${name} (${vmid})` : `guest ${vmid}`;
}

/** Proxmox calls a paused VM running, and a hibernated one stopped. */
export function powerStateOf({ status = 'unknown', qmpstatus, lock }: StatusFields): string {
  if (status === 'stopped') return lock === 'suspended' ? 'hibernated' : 'stopped';
  const state = qmpstatus ?? status;
  return state === 'suspended' || state === 'prelaunch' ? 'paused' : state;
}

export interface LiveGuest extends GuestSummary, StatusFields {
  /** The state that HA holds it in, if HA manages it. */
  ha?: string;
}

/** Reads the guest's status from its node, since the cluster's cached list can be out of date. */
export async function readGuest(
  { api }: Context,
  { vmid, node, type }: GuestAddress,
  withinMs?: number,
): Promise<LiveGuest> {
  const { ha, ...status } = await getGuestStatus(api, { vmid, node, type }, withinMs);
  return {
    ...status,
    vmid,
    node,
    type,
    state: powerStateOf(status),
    ha: ha?.managed ? (ha.state ?? 'managed') : undefined,
  };
}

/** The config in effect, without pending changes; or that of a snapshot. */
export function readConfig({ api }: Context, guest: GuestAddress, snapshot?: string): Promise<GuestConfig> {
  return getGuestConfig(api, guest, snapshot ? { snapshot } : { current: true });
}

/** The changes that wait for a restart, by key. */
export async function readPending({ api }: Context, guest: GuestAddress): Promise<Record<string, string>> {
  const rows = await getPending(api, guest);
  return Object.fromEntries(
    rows.flatMap((row) =>
      Number(row.delete) ? [[row.key, '(removed)']] : row.pending === undefined ? [] : [[row.key, row.pending]],
    ),
  );
}

/** Reads a guest's snapshots, oldest first. */
export async function readSnapshots({ api }: Context, guest: GuestAddress): Promise<ListedSnapshot[]> {
  const rows = await getSnapshots(api, guest);
  return rows.filter(({ name }) => name !== 'current').sort((a, b) => (a.snaptime ?? 0) - (b.snaptime ?? 0));
}

/** Proxmox is asked whether the disks allow this, since it also knows third-party storage plugins. */
export async function supports(
  { api }: Context,
  guest: GuestAddress,
  feature: 'clone' | 'copy' | 'snapshot',
  snapname?: string,
): Promise<boolean> {
  const answer = await getFeature(api, guest, { feature, snapname });
  return answer.hasFeature;
}

/** Waiting does not end these, and clearing one by force leaves the saved memory or the mount behind. */
const LASTING_LOCKS: Partial<Record<string, string>> = {
  suspended: 'it is hibernated. Resume it with pve_power, action start, and repeat the call.',
  mounted: 'its disks are mounted on its node. Run pct unmount there, and repeat the call.',
};

export function refuseLocked(guest: LiveGuest, tolerated: readonly string[] = []): void {
  if (!guest.lock || tolerated.includes(guest.lock)) return;
  const remedy = LASTING_LOCKS[guest.lock];
  if (remedy) throw new Failure('conflict', `${label(guest)} is locked (${guest.lock}), since ${remedy}`);
  throw new Failure(
    'conflict',
    `${label(guest)} is locked (${guest.lock}). Wait for that work to end; a stale lock is cleared with qm unlock or pct unlock.`,
  );
}

export function refuseTemplate(guest: LiveGuest): void {
  if (guest.template)
    throw new Failure(
      'invalid_input',
      `${label(guest)} is a template, which cannot run. Clone it with pve_clone, and start the clone.`,
    );
}
