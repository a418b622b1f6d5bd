import * as z from 'zod';
import { mapLimited } from '../../core/concurrency.ts';
import { attempt, Failure } from '../../core/errors.ts';
import { Reading } from '../../core/reading.ts';
import { joinFirst } from '../../core/text.ts';
import { guestOfBackup } from '../../pve/backup-name.ts';
import { type GuestAddress, path } from '../../pve/request.ts';
import { flag, maybe, numeric, text } from '../../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { SLOW_READ_MS, watchingNodes } from '../node-watch.ts';
import { guestPrivileges, privilegesOn } from '../permissions.ts';
import { dateBackups, newestFirst } from '../storage/backup-dates.ts';
import { readStorageDefinitions, type Storage } from '../storage/storage.ts';
import { type BackupLocation, Ownership } from './ownership.ts';

export { guestOfBackup };

const backupRows = z.array(
  z.object({
    volid: text,
    ctime: maybe(numeric),
    size: maybe(numeric),
    protected: maybe(flag),
    verification: maybe(z.object({ state: maybe(text) })),
  }),
);

/** `ctime` is when it was made, and absent if that is not known. */
export type Backup = z.infer<typeof backupRows>[number];

/** A storage as one node sees it. */
export interface BackupStorage {
  node: string;
  storage: string;
}

export function takesBackups({ content }: Storage): boolean {
  return content.includes('backup');
}

/** The backups on one storage, newest first: all, or those with one id, whichever guest had it. */
export async function readBackups(
  context: Context,
  { node, storage }: BackupStorage,
  vmid: number | undefined,
  withinMs?: number,
): Promise<Backup[]> {
  const content = path`/nodes/${node}/storage/${storage}/content`;
  const rows = await context.api.get(content, backupRows, { content: 'backup', vmid }, withinMs);
  return (await dateBackups(context, node, rows)).sort(newestFirst);
}

/** Backups by the id in their names, each id's newest first. */
export function byGuestId<Row extends Backup>(backups: readonly Row[]): Map<number | undefined, Row[]> {
  const groups = new Map<number | undefined, Row[]>();
  for (const backup of backups.toSorted(newestFirst)) {
    const vmid = guestOfBackup(backup.volid)?.vmid;
    const group = groups.get(vmid) ?? [];
    group.push(backup);
    groups.set(vmid, group);
  }
  return groups;
}

async function whoseAreShown(context: Context, only?: number): Promise<(vmid: number) => boolean> {
  if (only === undefined) return guestPrivileges(context).then((holds) => (vmid) => holds(vmid, 'VM.Backup'));
  const held = await privilegesOn(context, `/vms/${only}`);
  return () => held.has('VM.Backup');
}

/**
 * Lists each storage once, and gives for each of these ids its backups, newest first, and why there may be others.
 * Proxmox hides rows silently, so the privileges are checked too.
 */
export async function searchBackups(
  context: Context,
  stores: readonly BackupStorage[],
  vmids: readonly number[],
  withinMs?: number,
): Promise<(vmid: number) => Reading<(Backup & BackupStorage)[]>> {
  const only = vmids.length === 1 ? vmids[0] : undefined;
  const [mayBackUp, onAll] = await Promise.all([whoseAreShown(context, only), privilegesOn(context, '/storage')]);
  const search = async (
    store: BackupStorage,
  ): Promise<{ store: BackupStorage; shows: (vmid: number) => boolean; rows: Backup[] | Failure }> => {
    const held = await privilegesOn(context, `/storage/${store.storage}`);
    const shows = (vmid: number): boolean =>
      held.has('Datastore.Allocate') || (held.has('Datastore.AllocateSpace') && mayBackUp(vmid));
    return { store, shows, rows: vmids.some(shows) ? await attempt(readBackups(context, store, only, withinMs)) : [] };
  };
  const searches = await Promise.all(stores.map(search));
  const found = byGuestId(
    searches.flatMap(({ store: { node, storage }, rows }) =>
      rows instanceof Failure ? [] : rows.map((row) => ({ ...row, node, storage })),
    ),
  );
  const failures = searches.flatMap(({ store, rows }) =>
    rows instanceof Failure ? `the backups on ${store.storage} could not be listed: ${rows.message}` : [],
  );
  const seesAllStorages = onAll.has('Datastore.Audit') || onAll.has('Datastore.AllocateSpace');
  return (vmid) => {
    const hidden = new Set(searches.flatMap(({ store, shows }) => (shows(vmid) ? [] : store.storage)));
    const where = seesAllStorages ? joinFirst([...hidden].sort()) : 'some storages';
    const why = `backups on ${where} are hidden from ${context.api.login} without Datastore.AllocateSpace and VM.Backup.`;
    return new Reading(found.get(vmid) ?? [], [...failures, ...(hidden.size > 0 || !seesAllStorages ? [why] : [])]);
  };
}

/** Why a guest may have a newer backup than the one found. */
export interface NewerBackup {
  why: string;
  /** The time of the backup in doubt, if it has one. */
  ctime?: number;
}

/**
 * The guest's newest own backup that did not fail a verification, of these with its id, which come newest first. One
 * without a date is never the newest.
 */
export async function newestOwn<Row extends Backup & BackupLocation>(
  ownership: Ownership,
  guest: GuestAddress,
  backups: readonly Row[],
): Promise<Reading<Row | undefined, NewerBackup>> {
  const sound = backups.filter(({ verification }) => verification?.state !== 'failed');
  const doubts: NewerBackup[] = [];
  const own = (await ownership.first(guest, sound)).open(({ backup, why }) =>
    doubts.push({ why, ctime: backup.ctime }),
  );
  if (!own || own.ctime !== undefined) return new Reading(own, doubts);
  return new Reading(undefined, [...doubts, { why: `${own.volid} was renamed, and has no date in its name.` }]);
}

export interface BackupSearch {
  newest?: { volid: string; ctime?: number };
  /** Why there may be backups that we did not see. Without one, no `newest` means no backup. */
  gaps: string[];
}

const nodeRows = z.array(z.object({ node: text, status: text }));

/** Each guest's newest backup, by id. Looks on every node, since a guest that has moved leaves local backups behind. */
export async function findNewestBackups(
  caller: Context,
  guests: readonly GuestAddress[],
): Promise<Map<number, BackupSearch>> {
  if (guests.length === 0) return new Map();
  const context = watchingNodes(caller);
  const [definitions, nodes] = await Promise.all([
    readStorageDefinitions(context),
    context.api.get('/nodes', nodeRows),
  ]);
  const offline = new Set(nodes.filter(({ status }) => status === 'offline').map((row) => row.node));
  const names = [...new Set([...guests, ...nodes].map((row) => row.node))];
  const stores = definitions
    .filter(({ content, disabled }) => content.includes('backup') && !disabled)
    .flatMap(({ storage, shared, only }) => {
      const having = names.filter((name) => only?.includes(name) ?? true);
      const asked = shared ? [having.find((name) => !offline.has(name)) ?? having[0] ?? []].flat() : having;
      return asked.map((name) => ({ node: name, storage }));
    });
  const backupsOf = await searchBackups(
    context,
    stores.filter((store) => !offline.has(store.node)),
    guests.map(({ vmid }) => vmid),
    guests.length === 1 ? OPTIONAL_READ_MS : SLOW_READ_MS,
  );
  const unseen = stores.filter((store) => offline.has(store.node)).map((store) => `${store.storage} on ${store.node}`);
  const ownership = new Ownership(context, (node) => (offline.has(node) ? 'is offline' : undefined));
  const search = async (guest: GuestAddress): Promise<[number, BackupSearch]> => {
    const gaps: string[] = [];
    const backups = backupsOf(guest.vmid).open((gap) => gaps.push(gap));
    if (unseen.length > 0) gaps.push(`the backups on ${joinFirst(unseen)} are unknown while that node is offline.`);
    const newest = (await newestOwn(ownership, guest, backups)).open(({ why }) =>
      gaps.push(`a backup with the id of guest ${guest.vmid} may be its newest, but ${why}`),
    );
    return [guest.vmid, { newest: newest && { volid: newest.volid, ctime: newest.ctime }, gaps: [...new Set(gaps)] }];
  };
  return new Map(await mapLimited(guests, 8, search));
}
