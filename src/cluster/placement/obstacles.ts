import { joinFirst } from '../../core/text.ts';
import { isHaManaged } from '../../guard/ha-affinity.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { type Disk, type GuestConfig, hostDevicesOf, numbered } from '../../pve/guest-config.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { isTrue } from '../../pve/values.ts';
import { isLinkedVolume, ownersOf } from '../../pve/volume-id.ts';
import { storageNamed, takesDisks } from '../storage/storage.ts';
import { type MigrationFacts, sendsSnapshots } from './migration-facts.ts';
import { isReplicated, replicationObstacle } from './replication.ts';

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

function snapshotsOf({ snapshots }: MigrationFacts, { volume }: Disk): string[] {
  return snapshots.get(volume) ?? [];
}

/** Snapshots leave their node only in a ZFS or Btrfs stream, or inside a qcow2 file. */
function snapshotObstacle(facts: MigrationFacts, disk: Disk): string | undefined {
  const names = snapshotsOf(facts, disk);
  const from = storageNamed(facts.here, disk.storage);
  if (names.length === 0 || !from || disk.role === 'cloudinit') return undefined;
  const isChain = facts.chained.includes(from.storage);
  if (sendsSnapshots(from.type) || (disk.volume.endsWith('.qcow2') && !isChain)) return undefined;
  return `its snapshots (${joinFirst(names)}) cannot leave ${from.storage}${isChain ? ', which has snapshot-as-volume-chain' : ''}; delete them first`;
}

/** The media and host paths that only Proxmox's check finds, or that a snapshot holds. */
function mediaObstacles({ guest, preconditions }: MigrationFacts, isKnown: (name: string) => boolean): string[] {
  return preconditions.volumes.flatMap(({ volume, isMedium, snapshots }) => {
    if (!isMedium && !volume.startsWith('/')) return [];
    if (snapshots.length > 0)
      return `${volume} exists only on ${guest.node}, and its snapshots (${joinFirst(snapshots)}) hold that; delete them with pve_snapshot`;
    return isKnown(volume) ? [] : `${volume} exists only on ${guest.node}; remove that with pve_configure`;
  });
}

/** Why the guest can go to no node at all, each with its remedy. */
export function obstaclesToLeaving(facts: MigrationFacts): string[] {
  const { guest, mode, config, disks, here, local, preconditions } = facts;
  const ties = tiesOf(config, disks, here);
  const isKnown = (name: string): boolean => ties.some((tie) => tie === name || tie.endsWith(`(${name})`));
  const unmovable = preconditions.unmovable.filter((key) => !isKnown(key));
  const offlineOnly = mode === 'live' ? preconditions.offlineOnly : [];
  const keysOf = (matches: (disk: Disk) => boolean): string => joinFirst(local.filter(matches).map(({ key }) => key));
  const linked = keysOf(({ volume }) => isLinkedVolume(volume));
  const foreign = keysOf(({ volume }) => ownersOf(volume).some((owner) => owner !== guest.vmid));
  return [
    ties.length > 0 && `${joinFirst(ties)} exists only on ${guest.node}; remove that with pve_configure`,
    ...mediaObstacles(facts, isKnown),
    unmovable.length > 0 && `Proxmox does not migrate it with ${joinFirst(unmovable)}; change that with pve_configure`,
    offlineOnly.length > 0 && `it cannot move live with ${joinFirst(offlineOnly)}`,
    linked && `it is a linked clone on local storage; move ${linked} to another storage with pve_configure first`,
    foreign && `the local volume of ${foreign} belongs to another guest; detach it with pve_configure`,
    ...new Set(local.map((disk) => snapshotObstacle(facts, disk))),
    isHaManaged(guest) && /^(error|fence|recovery)$/.test(guest.ha ?? '') && `HA holds it in the state ${guest.ha}`,
  ].flatMap((obstacle) => obstacle || []);
}

/** Proxmox exports a qcow2 file with its snapshots even if it has none, which such a storage refuses. */
export function chainWarning(facts: MigrationFacts): string | undefined {
  const disk = facts.local.find(
    (each) => isImageFile(each) && facts.chained.includes(each.storage ?? '') && !isMirrored(facts, each),
  );
  return (
    disk &&
    `Proxmox may refuse to copy ${disk.volume}, since no running VM uses it and ${disk.storage} has snapshot-as-volume-chain. If so, move it to shared storage with pve_configure first.`
  );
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
function objectionsOf(
  { preconditions, hidden, disks, local }: MigrationFacts,
  { node, storage }: Destination,
): string[] {
  const isOn = (name: string) => (disk: Disk) => disk.storage === name;
  const isJudged = (name: string): boolean =>
    hidden.includes(name)
      ? storage !== undefined && local.some(isOn(name))
      : storage !== undefined || disks.some(isOn(name));
  return preconditions.against(node).flatMap(([kind, named]) => {
    if (kind === 'unavailable-resources')
      return `the mapping of ${joinFirst(named)} has no entry for ${node}; add one, or remove that with pve_configure`;
    const counted = /^unavailable.storages$/.test(kind) ? named.filter((name) => !isJudged(name)) : named;
    return counted.length > 0 ? `${node} has ${kind.replace(/[-_]/g, ' ')}: ${joinFirst(counted)}` : [];
  });
}

/** Why the guest cannot go to this node, each with its remedy. */
export function obstaclesToArriving(facts: MigrationFacts, destination: Destination): string[] {
  const { node } = destination;
  const unreplicated = facts.local.filter((disk) => disk.role !== 'cloudinit' && !isReplicated(facts, disk, node));
  const lost = facts.mode === 'live' ? [...new Set(unreplicated.flatMap((disk) => snapshotsOf(facts, disk)))] : [];
  return [
    ...new Set(facts.disks.flatMap((disk) => diskObstacle(facts, disk, destination) ?? [])),
    replicationObstacle(facts, node) ?? [],
    lost.length > 0 ? `local disks with snapshots cannot move live; delete the snapshots (${joinFirst(lost)})` : [],
    ...objectionsOf(facts, destination),
  ].flat();
}
