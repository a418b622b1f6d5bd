import { joinFirst } from '../../core/text.ts';
import { formatSize } from '../../core/units.ts';
import { isHaManaged } from '../../guard/ha-affinity.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { type Disk, type GuestConfig, hostDevicesOf, numbered } from '../../pve/guest-config.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { isTrue } from '../../pve/values.ts';
import { isLinkedVolume } from '../../pve/volume-id.ts';
import { storageNamed, takesDisks } from '../storage/storage.ts';
import type { MigrationFacts } from './migration-facts.ts';

/** A node that a guest might go to. */
export interface Destination {
  node: string;
  storages: Storage[];
  /** The storage there that is to take all local disks. */
  storage?: string;
}

const isImageFile = ({ volume }: Disk): boolean => /\.(qcow2|vmdk)$/.test(volume);

/** Matches the kernel's own devices, which every node has. */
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

/** A disk that is not in use is copied without conversion: ZFS only to ZFS, and qcow2 only between file storages. */
export function copiesOffline(disk: Disk, fromType = '', toType = ''): boolean {
  return (fromType === 'zfspool') === (toType === 'zfspool') && !(isImageFile(disk) && /^(lvm|rbd)/.test(toType));
}

/** QEMU mirrors a running VM's drives to any storage. */
function isMirrored({ mode }: MigrationFacts, { key, role }: Disk): boolean {
  return mode === 'live' && role === 'data' && !key.startsWith('tpmstate');
}

/** Why the guest can go to no node at all, each with its remedy. */
export function obstaclesToLeaving(facts: MigrationFacts): string[] {
  const { guest, mode, config, disks, here, local, snapshots, preconditions } = facts;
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
    ties.length > 0 && `${joinFirst(ties)} exists only on ${guest.node}; remove that with pve_configure`,
    unmovable.length > 0 && `Proxmox does not migrate it with ${joinFirst(unmovable)}; change that with pve_configure`,
    offlineOnly.length > 0 && `its mapped ${joinFirst(offlineOnly)} cannot move live; shut it down first`,
    linked.length > 0 &&
      `it is a linked clone on local storage; move ${joinFirst(linked.map(({ key }) => key))} to another storage with pve_configure first`,
    pinned && `its snapshots (${joinFirst(snapshots)}) cannot leave ${pinned.storage}; delete them first`,
    isHaManaged(guest) && /^(error|fence|recovery)$/.test(guest.ha ?? '') && `HA holds it in the state ${guest.ha}`,
  ].filter((obstacle) => typeof obstacle === 'string');
}

/** The bytes that each storage of the destination would have to take. */
export function spaceNeeded({ local }: MigrationFacts, { storage }: Pick<Destination, 'storage'>): Map<string, number> {
  const needed = new Map<string, number>();
  for (const disk of local) {
    const name = storage ?? disk.storage ?? '';
    needed.set(name, (needed.get(name) ?? 0) + (disk.bytes ?? 0));
  }
  return needed;
}

function diskObstacle(facts: MigrationFacts, disk: Disk, { node, storages, storage }: Destination): string | undefined {
  const from = storageNamed(facts.here, disk.storage);
  if (!from) return undefined;
  const isCopied = facts.local.includes(disk);
  const name = (isCopied && storage) || from.storage;
  const to = storageNamed(storages, name);
  if (!isCopied) return !from.shared || (to && to.active !== false) ? undefined : `${name} is not available on ${node}`;

  const holds = (other: Storage): boolean => takesDisks(other, facts.guest.type);
  const takes = (other: Storage): boolean =>
    holds(other) && (isMirrored(facts, disk) || copiesOffline(disk, from.type, other.type));
  if (to && takes(to)) return undefined;
  const why =
    to && holds(to)
      ? `Proxmox cannot copy a disk that no running VM uses from ${from.storage} (${from.type}) to ${name} (${to.type})`
      : `${name} cannot take its disks on ${node}`;
  const usable = isHaManaged(facts.guest) ? [] : storages.filter(takes).map((other) => other.storage);
  return `${why}; ${usable.length > 0 ? `give storage as one of: ${joinFirst(usable)}` : 'move them to shared storage with pve_configure first'}`;
}

/** Proxmox's reasons against the node. Storages are left out if `diskObstacle` has already reported them. */
function objectionsOf({ preconditions, hidden, disks }: MigrationFacts, { node, storage }: Destination): string[] {
  const isJudged = (name: string): boolean =>
    storage !== undefined || (!hidden.includes(name) && disks.some((disk) => disk.storage === name));
  return preconditions.against(node).flatMap(([kind, named]) => {
    const counted = kind === 'unavailable_storages' ? named.filter((name) => !isJudged(name)) : named;
    return counted.length > 0 ? `${node} has ${kind.replace(/[-_]/g, ' ')}: ${joinFirst(counted)}` : [];
  });
}

/** Why the guest cannot go to this node, each with its remedy. */
export function obstaclesToArriving(facts: MigrationFacts, destination: Destination): string[] {
  const { node, storages } = destination;
  const losesSnapshots =
    facts.snapshots.length > 0 && facts.local.some((disk) => isMirrored(facts, disk)) && !facts.replicas.includes(node);
  // Thin storage takes only what is written, which we cannot know; thick LVM takes it all.
  const overfull = [...spaceNeeded(facts, destination)].flatMap(([name, bytes]) => {
    const { type, avail = Infinity } = storageNamed(storages, name) ?? {};
    return type === 'lvm' && bytes > avail
      ? `its disks need ${formatSize(bytes)}, but ${name} on ${node} has ${formatSize(avail)} free`
      : [];
  });
  return [
    ...new Set(facts.disks.flatMap((disk) => diskObstacle(facts, disk, destination) ?? [])),
    ...(losesSnapshots ? ['local disks with snapshots cannot move live; shut it down or delete the snapshots'] : []),
    ...overfull,
    ...objectionsOf(facts, destination),
  ];
}
