import { Failure } from '../../core/errors.ts';
import { joinFirst, quote } from '../../core/text.ts';
import { getNodeStorages, type Storage } from '../../pve/api/node-storage.ts';
import { USE } from '../../pve/privileges.ts';
import { path } from '../../pve/request.ts';
import { holdsLuns } from '../../pve/volume-id.ts';
import type { Context } from '../context.ts';
import { requirePrivileges } from '../permissions.ts';

/** The storages enabled on a node, as far as the login may use or see them. */
export async function readStorages({ api }: Context, node: string, withinMs?: number): Promise<Storage[]> {
  const rows = await getNodeStorages(api, node, withinMs);
  return rows.filter((row) => row.enabled !== false).sort((a, b) => a.storage.localeCompare(b.storage));
}

export function storageNamed(storages: readonly Storage[], name: string | undefined): Storage | undefined {
  return storages.find(({ storage }) => storage === name);
}

export const DISK_CONTENT = { vm: 'images', container: 'rootdir' } as const;

export function takesDisks({ content, active, type: kind }: Storage, type: keyof typeof DISK_CONTENT): boolean {
  return content.includes(DISK_CONTENT[type]) && active !== false && !holdsLuns(kind);
}

/** Refuses a storage that cannot take such a guest's disks on that node, naming those that can. */
export async function checkStorage(
  context: Context,
  { node, storages }: { node: string; storages: Storage[] },
  name: string,
  type: keyof typeof DISK_CONTENT,
): Promise<void> {
  await requirePrivileges(context, [path`/storage/${name}`], [USE.storage]);
  const usable = storages.filter((storage) => takesDisks(storage, type)).map(({ storage }) => storage);
  if (usable.includes(name)) return;
  const found = storageNamed(storages, name);
  const why = !found
    ? 'is not available'
    : found.active === false
      ? 'is not active'
      : holdsLuns(found.type)
        ? 'has only iSCSI LUNs, and cannot make new disks'
        : `does not take ${type} disks`;
  const instead =
    usable.length > 0
      ? `Give storage as one of: ${joinFirst(usable)}.`
      : 'No storage there would work; choose another node.';
  throw new Failure('invalid_input', `storage ${quote(name)} ${why} on ${node}. ${instead}`);
}
