import * as z from 'zod';
import { Failure } from '../core/errors.ts';
import { type GuestConfig, guestConfig } from '../pve/guest-config.ts';
import { type GuestAddress, guestPath } from '../pve/request.ts';
import { flag, maybe, numeric, text } from '../pve/values.ts';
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

/** The fields that `status/current`, a node's guest list and `/cluster/resources` share. */
export const statusFields = z.object({
  name: maybe(text),
  status: maybe(text),
  qmpstatus: maybe(text),
  lock: maybe(text),
  template: maybe(flag),
  tags: maybe(text),
  uptime: maybe(numeric),
  cpu: maybe(numeric),
  cpus: maybe(numeric),
  maxcpu: maybe(numeric),
  mem: maybe(numeric),
  maxmem: maybe(numeric),
  disk: maybe(numeric),
  maxdisk: maybe(numeric),
});

export type StatusFields = z.infer<typeof statusFields>;

/** Proxmox calls a paused VM running, and a hibernated one stopped. */
export function powerStateOf({ status = 'unknown', qmpstatus, lock }: StatusFields): string {
  if (status === 'stopped') return lock === 'suspended' ? 'hibernated' : 'stopped';
  const state = qmpstatus ?? status;
  return state === 'suspended' || state === 'prelaunch' ? 'paused' : state;
}

const currentStatus = statusFields.extend({ ha: maybe(z.object({ managed: maybe(flag), state: maybe(text) })) });

export interface LiveGuest extends GuestSummary, StatusFields {
  /** The state that HA holds it in, if HA manages it. */
  ha?: string;
}

/** The guest as it is now, for deciding and verifying. */
export async function readGuest(
  { api }: Context,
  { vmid, node, type }: GuestAddress,
  withinMs?: number,
): Promise<LiveGuest> {
  const { ha, ...status } = await api.get(
    guestPath({ vmid, node, type }, '/status/current'),
    currentStatus,
    {},
    withinMs,
  );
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
  return api.get(guestPath(guest, '/config'), guestConfig, snapshot ? { snapshot } : { current: true });
}

const pendingRows = z.array(z.object({ key: text, pending: maybe(text), delete: maybe(text) }));

/** The changes that wait for a restart, by key. */
export async function readPending({ api }: Context, guest: GuestAddress): Promise<Record<string, string>> {
  const rows = await api.get(guestPath(guest, '/pending'), pendingRows);
  return Object.fromEntries(
    rows.flatMap((row) =>
      Number(row.delete) ? [[row.key, '(removed)']] : row.pending === undefined ? [] : [[row.key, row.pending]],
    ),
  );
}

const snapshotRows = z.array(
  z.object({
    name: text,
    snaptime: maybe(numeric),
    description: maybe(text),
    parent: maybe(text),
    vmstate: maybe(flag),
  }),
);

/** Oldest first. */
export async function readSnapshots({ api }: Context, guest: GuestAddress): Promise<z.infer<typeof snapshotRows>> {
  const rows = await api.get(guestPath(guest, '/snapshot'), snapshotRows);
  return rows.filter(({ name }) => name !== 'current').sort((a, b) => (a.snaptime ?? 0) - (b.snaptime ?? 0));
}

/** Asks Proxmox, which also knows the storage plugins that we do not. */
export async function supports(
  { api }: Context,
  guest: GuestAddress,
  feature: 'clone' | 'copy' | 'snapshot',
  snapname?: string,
): Promise<boolean> {
  const answer = await api.get(guestPath(guest, '/feature'), z.object({ hasFeature: flag }), { feature, snapname });
  return answer.hasFeature;
}

export function refuseLocked(guest: LiveGuest, tolerated: readonly string[] = []): void {
  if (!guest.lock || tolerated.includes(guest.lock)) return;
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
