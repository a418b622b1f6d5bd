import * as z from 'zod';
import { mapLimited } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { some } from '../core/text.ts';
import type { GuestConfig } from '../pve/guest-config.ts';
import { parseProperties } from '../pve/property-string.ts';
import { type GuestAddress, path } from '../pve/request.ts';
import { flag, maybe, numeric, text } from '../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from './context.ts';
import { privilegesOn } from './permissions.ts';
import { readStorageDefinitions, type Storage } from './storage.ts';

const backupRows = z.array(
  z.object({
    volid: text,
    ctime: maybe(numeric),
    size: maybe(numeric),
    protected: maybe(flag),
    verification: maybe(z.object({ state: maybe(text) })),
  }),
);

export type Backup = z.infer<typeof backupRows>[number];

/** A storage as one node sees it. */
export interface Store {
  node: string;
  storage: string;
}

/** The guest that a backup's volume id names, on file storage or a Proxmox Backup Server. */
export function guestOfBackup(volid: string): Pick<GuestAddress, 'vmid' | 'type'> | undefined {
  const [, kind, vmid] =
    /^[a-z][\w.-]*:backup\/(?:vzdump-)?(qemu|lxc|openvz|vm|ct)[-/](\d{3,9})[-/][^/]+$/i.exec(volid) ?? [];
  return kind ? { vmid: Number(vmid), type: kind === 'qemu' || kind === 'vm' ? 'vm' : 'container' } : undefined;
}

/** The type of guest that a backup could bring back. None if it failed its verification. */
export function restorableAs(volid: string, verified?: string): GuestAddress['type'] | undefined {
  return verified === 'failed' ? undefined : guestOfBackup(volid)?.type;
}

function newestFirst(a: Backup, b: Backup): number {
  return (b.ctime ?? 0) - (a.ctime ?? 0);
}

export function takesBackups({ content }: Storage): boolean {
  return content.includes('backup');
}

/** One id's backups on one storage, newest first. */
export async function readBackups(
  { api }: Context,
  { node, storage }: Store,
  vmid: number,
  withinMs?: number,
): Promise<Backup[]> {
  const content = path`/nodes/${node}/storage/${storage}/content`;
  return (await api.get(content, backupRows, { content: 'backup', vmid }, withinMs)).sort(newestFirst);
}

/**
 * One id's backups on several storages, newest first, and why there may be others. Proxmox hides rows silently, so the
 * privileges are checked too.
 */
export async function searchBackups(
  context: Context,
  stores: readonly Store[],
  vmid: number,
  withinMs?: number,
): Promise<{ backups: (Backup & Store)[]; gaps: string[] }> {
  const [onGuest, onAll] = await Promise.all([
    privilegesOn(context, `/vms/${vmid}`),
    privilegesOn(context, '/storage'),
  ]);
  const gaps: string[] = [];
  const hidden = new Set<string>();
  const search = async (store: Store): Promise<(Backup & Store)[]> => {
    const held = await privilegesOn(context, `/storage/${store.storage}`);
    if (held.has('Datastore.Allocate') || (held.has('Datastore.AllocateSpace') && onGuest.has('VM.Backup'))) {
      const rows = await attempt(readBackups(context, store, vmid, withinMs));
      if (!(rows instanceof Failure)) return rows.map((row) => ({ ...row, ...store }));
      gaps.push(`the backups on ${store.storage} could not be listed: ${rows.message}`);
    } else {
      hidden.add(store.storage);
    }
    return [];
  };
  const found = await Promise.all(stores.map(search));
  const seesAllStorages = onAll.has('Datastore.Audit') || onAll.has('Datastore.AllocateSpace');
  if (hidden.size > 0 || !seesAllStorages) {
    const where = seesAllStorages ? some([...hidden].sort()) : 'some storages';
    gaps.push(
      `backups on ${where} are hidden from ${context.api.login} without Datastore.AllocateSpace and VM.Backup.`,
    );
  }
  return { backups: found.flat().sort(newestFirst), gaps };
}

export interface BackupSearch {
  newest?: { volid: string; ctime?: number };
  /** Why there may be backups that we did not see. Without one, no `newest` means no backup. */
  gaps: string[];
}

const nodeRows = z.array(z.object({ node: text, status: text }));

/**
 * Looks on every node, since a guest that has moved leaves its backups on local storage behind. With `config`, it
 * passes over backups from before a VM was made, which are of an earlier guest with its id.
 */
export async function findNewestBackup(
  context: Context,
  { vmid, node, type }: GuestAddress,
  config: GuestConfig = {},
): Promise<BackupSearch> {
  const [definitions, nodes] = await Promise.all([
    readStorageDefinitions(context),
    context.api.get('/nodes', nodeRows),
  ]);
  const offline = new Set(nodes.filter(({ status }) => status === 'offline').map((row) => row.node));
  const names = [...new Set([node, ...nodes.map((row) => row.node)])];
  const stores = definitions
    .filter(({ content, disabled }) => content.includes('backup') && !disabled)
    .flatMap(({ storage, shared, only }) => {
      const having = names.filter((name) => only?.includes(name) ?? true);
      const asked = shared ? [having.find((name) => !offline.has(name)) ?? having[0] ?? []].flat() : having;
      return asked.map((name) => ({ node: name, storage }));
    });
  const { backups, gaps } = await searchBackups(
    context,
    stores.filter((store) => !offline.has(store.node)),
    vmid,
    OPTIONAL_READ_MS,
  );
  const unseen = stores.filter((store) => offline.has(store.node)).map((store) => `${store.storage} on ${store.node}`);
  if (unseen.length > 0) gaps.push(`the backups on ${some(unseen)} are unknown while that node is offline.`);
  // A clone has its source's date, which is earlier than its own, so this never hides a backup of the guest itself.
  const made = Number(parseProperties(String(config.meta ?? '')).get('ctime')) || 0;
  const newest = backups.find(
    ({ volid, ctime = made, verification }) => restorableAs(volid, verification?.state) === type && ctime >= made,
  );
  return { newest: newest && { volid: newest.volid, ctime: newest.ctime }, gaps };
}

/** Each guest's newest backup, by id. */
export async function findNewestBackups(
  context: Context,
  guests: readonly GuestAddress[],
): Promise<Map<number, BackupSearch>> {
  return new Map(
    await mapLimited(guests, 4, async (guest) => [guest.vmid, await findNewestBackup(context, guest)] as const),
  );
}
