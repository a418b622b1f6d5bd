import type { Context } from '../../../cluster/context.ts';
import { type LiveGuest, label } from '../../../cluster/guest.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { getStorageContent } from '../../../pve/api/storage-content.ts';
import { disksOf, type GuestConfig } from '../../../pve/guest-config.ts';
import { ownersOf } from '../../../pve/volume-id.ts';

/** The guests whose disks are built on the template's. Proxmox repeats the check, so an unreadable storage is no risk. */
async function linkedClonesOf({ api }: Context, { node }: LiveGuest, config: GuestConfig): Promise<number[]> {
  const bases = disksOf(config).filter(({ role }) => role === 'data' || role === 'unused');
  const storages = [...new Set(bases.flatMap(({ storage }) => storage ?? []))];
  const lists = await Promise.all(storages.map((storage) => attempt(getStorageContent(api, { node, storage }))));
  const linked = lists
    .flatMap((rows) => (rows instanceof Failure ? [] : rows))
    .filter(({ volid }) => bases.some(({ volume }) => volid.startsWith(`${volume}/`)));
  return [...new Set(linked.flatMap(({ volid }) => ownersOf(volid)))].sort((a, b) => a - b);
}

/** A selection may delete the clones too, so it gets a warning where a single template is refused. */
export async function checkLinkedClones(
  context: Context,
  guest: LiveGuest,
  config: GuestConfig,
  isSelected: boolean,
): Promise<void> {
  const clones = guest.template ? await linkedClonesOf(context, guest, config) : [];
  if (clones.length === 0) return;
  const message = `Proxmox does not delete ${label(guest)} while linked clones use its disks: ${joinFirst(clones.map(String))}. Delete those first, or move their disks to another storage with pve_configure.`;
  if (!isSelected) throw new Failure('conflict', message);
  context.warn(message);
}
