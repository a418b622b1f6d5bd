import { toSeconds } from '../common/clock.ts';
import { fail } from '../common/errors.ts';
import type { Caller } from './access.ts';
import type { Cluster } from './cluster.ts';
import { configWithPending, type SimGuest } from './guest.ts';
import { MIB } from './property-string.ts';
import type { SimFile, SimStorage } from './storage.ts';
import { formatOf, ownerOfVolume, volumesOf } from './volumes.ts';

/** Something that a storage holds, whether or not a config names it. */
export interface Volume extends SimFile {
  volid: string;
  storage: string;
}

export function storageIdOf(volid: string): string {
  return volid.slice(0, volid.indexOf(':'));
}

/** The content type that an id implies. Disks of both kinds of guest count as `images`. */
export function contentOf(volid: string): string {
  if (volid.endsWith('.vmx')) return 'import';
  return /^[^:]+:(iso|vztmpl|backup|import|snippets)\//.exec(volid)?.[1] ?? 'images';
}

/** A guest's own volumes are derived from its configs, so a test that edits a config need not edit the storage too. */
export function ownVolumes(guest: SimGuest): Volume[] {
  const { vmid, kind, node, config, snapshots, detachedSizes, lostVolumes, boot } = guest;
  const volumes = new Map<string, Volume>();
  const configs = [config, configWithPending(guest), ...snapshots.map((snapshot) => snapshot.config)];
  for (const { volid, storage, role, size } of configs.flatMap(volumesOf)) {
    if (volumes.has(volid) || ownerOfVolume(volid) !== vmid || lostVolumes.includes(volid)) continue;
    volumes.set(volid, {
      volid,
      storage,
      name: volid.slice(storage.length + 1),
      node,
      vmid,
      content: kind === 'qemu' ? 'images' : 'rootdir',
      format: formatOf(volid),
      size: role === 'cloudinit' ? 4 * MIB : size || (detachedSizes[volid] ?? 0),
      ctime: toSeconds(boot.at),
    });
  }
  return [...volumes.values()];
}

export function looseVolumes({ id, files }: SimStorage): Volume[] {
  return files.map((file) => ({ ...file, storage: id, volid: `${id}:${file.name}` }));
}

export function isSeenFrom(node: string, storage: SimStorage, file: SimFile): boolean {
  return storage.shared || node === (file.node ?? node);
}

export function volumesOn(cluster: Cluster, storage: SimStorage, node: string): Volume[] {
  const guests = cluster.guestsInOrder().filter((guest) => storage.shared || guest.node === node);
  return [...guests.flatMap(ownVolumes), ...looseVolumes(storage)].filter(
    (volume) => volume.storage === storage.id && isSeenFrom(node, storage, volume),
  );
}

export function findVolume(cluster: Cluster, volid: string, node: string): Volume | undefined {
  const storage = cluster.storage(storageIdOf(volid));
  const owner = cluster.guests.get(ownerOfVolume(volid) ?? 0);
  return [...(owner ? ownVolumes(owner) : []), ...looseVolumes(storage)].find(
    (volume) => volume.volid === volid && isSeenFrom(node, storage, volume),
  );
}

export function dropFile(storage: SimStorage, name: string, node: string): void {
  storage.files = storage.files.filter((file) => file.name !== name || !isSeenFrom(node, storage, file));
}

/** Like Proxmox, this leaves any config that names the volume as it is. */
export function freeVolume(cluster: Cluster, { volid, storage, name }: Volume, node: string): void {
  dropFile(cluster.storage(storage), name, node);
  const owner = cluster.guests.get(ownerOfVolume(volid) ?? 0);
  const seen = owner && (owner.node === node || cluster.storage(storage).shared);
  if (seen && ownVolumes(owner).some((volume) => volume.volid === volid)) owner.lostVolumes.push(volid);
}

/** `vmid` is the guest that will use the volume. Its own volumes need no privilege. */
export function checkVolumeAccess(caller: Caller, volid: string, vmid?: number): void {
  if (!/^[a-z][\w.-]*:/i.test(volid)) {
    if (!caller.isRoot) fail('Only root can pass arbitrary filesystem paths.');
    return;
  }
  const path = `/storage/${storageIdOf(volid)}`;
  const [content, owner] = [contentOf(volid), ownerOfVolume(volid)];
  if (caller.can(path, 'Datastore.Allocate') || (owner !== undefined && owner === vmid)) return;
  if (['iso', 'vztmpl', 'import'].includes(content)) {
    caller.need(path, 'Datastore.AllocateSpace', 'Datastore.Audit');
    return;
  }
  if (!owner) fail(`missing privileges to access ${volid}`);
  caller.need(path, content === 'backup' ? 'Datastore.AllocateSpace' : 'Datastore.Audit');
  caller.need(`/vms/${owner}`, content === 'backup' ? 'VM.Backup' : 'VM.Config.Disk');
}
