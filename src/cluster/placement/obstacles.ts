import { some } from '../../core/text.ts';
import { formatSize } from '../../core/units.ts';
import { isHaManaged } from '../../guard/ha-affinity.ts';
import { type Disk, type GuestConfig, hostDevicesOf, numbered } from '../../pve/guest-config.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { isTrue } from '../../pve/values.ts';
import { isLinkedVolume } from '../../pve/volume-id.ts';
import { type Storage, storageNamed, takesDisks } from '../storage/storage.ts';
import type { Cargo } from './migration-facts.ts';

/** A node that a guest might go to. */
export interface Destination {
  node: string;
  storages: Storage[];
  /** The storage there that is to take all local disks. */
  storage?: string;
}

const isImageFile = ({ volume }: Disk): boolean => /\.(qcow2|vmdk)$/.test(volume);

/** Devices of the kernel itself, which every node has. */
const EVERYWHERE = /^\/dev\/(net\/tun|fuse)$/;

function containerDevicesOf(config: GuestConfig): string[] {
  return numbered(config, 'dev').flatMap(([key, device]) => {
    const file = device.get('path') ?? device.get('') ?? '';
    return EVERYWHERE.test(file) ? [] : `${key} (${file})`;
  });
}

/** The media, host paths and devices that exist only on a guest's node. */
export function tiesOf(config: GuestConfig, disks: readonly Disk[], here: Storage[]): string[] {
  const isTied = ({ key, volume, storage, role }: Disk): boolean => {
    if (!storage) return volume !== 'none' && !isTrue(parseProperties(String(config[key])).get('shared'));
    const from = storageNamed(here, storage);
    return role === 'cdrom' && from !== undefined && !from.shared;
  };
  return [
    ...disks.filter(isTied).map(({ key, volume }) => `${key} (${volume})`),
    ...hostDevicesOf(config),
    ...containerDevicesOf(config),
  ];
}

/** A disk that is not in use travels as it is: ZFS only to ZFS, and qcow2 only between file storages. */
export function copiesOffline(disk: Disk, fromType = '', toType = ''): boolean {
  return (fromType === 'zfspool') === (toType === 'zfspool') && !(isImageFile(disk) && /^(lvm|rbd)/.test(toType));
}

/** QEMU mirrors a running VM's drives to any storage. */
function isMirrored({ mode }: Cargo, { key, role }: Disk): boolean {
  return mode === 'live' && role === 'data' && !key.startsWith('tpmstate');
}

/** Why the guest can go to no node at all, each with its remedy. */
export function obstaclesToLeaving(cargo: Cargo): string[] {
  const { guest, mode, config, disks, here, local, snapshots, preconditions } = cargo;
  const known = tiesOf(config, disks, here);
  const isKnown = (name: string): boolean => known.some((tie) => tie === name || tie.endsWith(`(${name})`));
  const ties = [...known, ...preconditions.localMedia.filter((volume) => !isKnown(volume))];
  const unmovable = preconditions.unmovable.filter((key) => !isKnown(key));
  const offlineOnly = mode === 'live' ? preconditions.offlineOnly : [];
  const linked = local.filter(({ volume }) => isLinkedVolume(volume));
  const keepsSnapshots = (disk: Disk): boolean =>
    /^(zfspool|btrfs)$/.test(storageNamed(here, disk.storage)?.type ?? '') || disk.volume.endsWith('.qcow2');
  const pinned = snapshots.length > 0 && local.find((disk) => disk.role === 'data' && !keepsSnapshots(disk));
  return [
    ties.length > 0 && `${some(ties)} exists only on ${guest.node}; remove that with pve_configure`,
    unmovable.length > 0 && `Proxmox does not migrate it with ${some(unmovable)}; change that with pve_configure`,
    offlineOnly.length > 0 && `its mapped ${some(offlineOnly)} cannot move live; shut it down first`,
    linked.length > 0 &&
      `it is a linked clone on local storage; move ${some(linked.map(({ key }) => key))} to another storage with pve_configure first`,
    pinned && `its snapshots (${some(snapshots)}) cannot leave ${pinned.storage}; delete them first`,
    isHaManaged(guest) && /^(error|fence|recovery)$/.test(guest.ha ?? '') && `HA holds it in the state ${guest.ha}`,
  ].filter((obstacle) => typeof obstacle === 'string');
}

/** The bytes that each storage of the destination would have to take. */
export function spaceNeeded({ local }: Cargo, { storage }: Pick<Destination, 'storage'>): Map<string, number> {
  const needed = new Map<string, number>();
  for (const disk of local) {
    const name = storage ?? disk.storage ?? '';
    needed.set(name, (needed.get(name) ?? 0) + (disk.bytes ?? 0));
  }
  return needed;
}

function diskObstacle(cargo: Cargo, disk: Disk, { node, storages, storage }: Destination): string | undefined {
  const from = storageNamed(cargo.here, disk.storage);
  if (!from) return undefined;
  const isCopied = cargo.local.includes(disk);
  const name = (isCopied && storage) || from.storage;
  const to = storageNamed(storages, name);
  if (!isCopied) return !from.shared || (to && to.active !== false) ? undefined : `${name} is not available on ${node}`;

  const holds = (other: Storage): boolean => takesDisks(other, cargo.guest.type);
  const takes = (other: Storage): boolean =>
    holds(other) && (isMirrored(cargo, disk) || copiesOffline(disk, from.type, other.type));
  if (to && takes(to)) return undefined;
  const why =
    to && holds(to)
      ? `Proxmox cannot copy a disk that no running VM uses from ${from.storage} (${from.type}) to ${name} (${to.type})`
      : `${name} cannot take its disks on ${node}`;
  const usable = isHaManaged(cargo.guest) ? [] : storages.filter(takes).map((other) => other.storage);
  return `${why}; ${usable.length > 0 ? `give storage as one of: ${some(usable)}` : 'move them to shared storage with pve_configure first'}`;
}

/** All that Proxmox holds against the node, less the storages that `diskObstacle` has judged with a remedy. */
function objectionsOf({ preconditions, hidden, disks }: Cargo, { node, storage }: Destination): string[] {
  const isJudged = (name: string): boolean =>
    storage !== undefined || (!hidden.includes(name) && disks.some((disk) => disk.storage === name));
  return preconditions.against(node).flatMap(([kind, named]) => {
    const counted = kind === 'unavailable_storages' ? named.filter((name) => !isJudged(name)) : named;
    return counted.length > 0 ? `${node} has ${kind.replace(/[-_]/g, ' ')}: ${some(counted)}` : [];
  });
}

/** Why the guest cannot go to this node, each with its remedy. */
export function obstaclesToArriving(cargo: Cargo, destination: Destination): string[] {
  const { node, storages } = destination;
  const losesSnapshots =
    cargo.snapshots.length > 0 && cargo.local.some((disk) => isMirrored(cargo, disk)) && !cargo.replicas.includes(node);
  // Thin storage takes only what is written, which we cannot know; thick LVM takes it all.
  const overfull = [...spaceNeeded(cargo, destination)].flatMap(([name, bytes]) => {
    const { type, avail = Infinity } = storageNamed(storages, name) ?? {};
    return type === 'lvm' && bytes > avail
      ? `its disks need ${formatSize(bytes)}, but ${name} on ${node} has ${formatSize(avail)} free`
      : [];
  });
  return [
    ...new Set(cargo.disks.flatMap((disk) => diskObstacle(cargo, disk, destination) ?? [])),
    ...(losesSnapshots ? ['local disks with snapshots cannot move live; shut it down or delete the snapshots'] : []),
    ...overfull,
    ...objectionsOf(cargo, destination),
  ];
}
