import { Failure } from '../../core/errors.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { USE } from '../../pve/privileges.ts';
import type { GuestAddress } from '../../pve/request.ts';
import type { Context } from '../context.ts';
import { privilegesOn, requirePrivileges } from '../permissions.ts';
import { takesDisks } from './storage.ts';

/** Sorts storages by `merit`, then by free space, best first. */
export function rankStorages<T extends { avail?: number }>(storages: readonly T[], merit: (each: T) => number): T[] {
  return storages.toSorted((a, b) => merit(b) - merit(a) || (b.avail ?? 0) - (a.avail ?? 0));
}

/** Thick LVM reserves a disk's whole size, and a full storage takes nothing. Others need only what is written. */
export function cannotOvercommit(storage: Storage | undefined): boolean {
  return storage?.type === 'lvm' || storage?.avail === 0;
}

/**
 * Prefers a storage with room, then thin block storage (for its snapshots and linked clones), then a local one, then
 * the one with the most free space.
 */
export async function chooseDiskStorage(
  context: Context,
  { node, storages }: { node: string; storages: readonly Storage[] },
  type: GuestAddress['type'],
  bytes: number,
): Promise<string> {
  const ranked = rankStorages(
    storages.filter((storage) => takesDisks(storage, type)),
    ({ avail = 0, type: kind, shared }) =>
      4 * Number(avail >= bytes) + 2 * Number(/^(lvmthin|zfspool|rbd)$/.test(kind)) + Number(!shared),
  ).map(({ storage }) => storage);
  for (const storage of ranked)
    if ((await privilegesOn(context, `/storage/${storage}`)).has(USE.storage)) return storage;
  if (ranked[0]) return ranked[0];
  await requirePrivileges(context, ['/storage'], [USE.storage], `No usable storage is visible on ${node}. `);
  throw new Failure('invalid_input', `no storage on ${node} takes ${type} disks. Choose another node.`);
}
