import type { GuestConfig, GuestKind, SimGuest } from './guest.ts';
import { type Properties, parseProperties, parseSize, printProperties } from './property-string.ts';
import { holdsFiles, type SimStorage } from './storage.ts';

export const DISK_KEY = /^(?:(?:ide|sata|scsi|virtio|efidisk|tpmstate|mp|unused)\d+|rootfs)$/;

/** One disk line of a guest's config. */
export interface Disk {
  key: string;
  volid: string;
  /** Absent for an empty drive or a host path. */
  storage: string | undefined;
  role: 'disk' | 'cloudinit' | 'cdrom' | 'unused';
  size: number;
  options: Properties;
}

export function parseDisk(key: string, value: string | number): Disk {
  const { file, volume, ...options } = parseProperties(value, 'file');
  const volid = file ?? volume ?? '';
  const storage = /^([a-z][\w.-]*):/i.exec(volid)?.[1];
  return { key, volid, storage, role: roleOf(key, volid, options), size: parseSize(options.size), options };
}

function roleOf(key: string, volid: string, options: Properties): Disk['role'] {
  if (key.startsWith('unused')) return 'unused';
  if (/[:-]cloudinit(\.\w+)?$/.test(volid)) return 'cloudinit';
  return options.media === 'cdrom' ? 'cdrom' : 'disk';
}

export function printDisk(volid: string, options: Properties): string {
  return printProperties({ ...options, file: volid }, 'file');
}

export function disksOf(config: GuestConfig): Disk[] {
  return Object.entries(config)
    .filter(([key]) => DISK_KEY.test(key))
    .sort(([a], [b]) => a.localeCompare(b))
    .map(([key, value]) => parseDisk(key, value));
}

/** The disks that are the guest's own volumes: no ISOs, empty drives or host paths. */
export function volumesOf(config: GuestConfig): (Disk & { storage: string })[] {
  return disksOf(config).flatMap(({ storage, ...disk }) =>
    storage && disk.role !== 'cdrom' ? [{ ...disk, storage }] : [],
  );
}

/** The guest id in a disk's or a backup's name. */
export function ownerOfVolume(volid: string): number | undefined {
  const match =
    /^[^:]+:(?:backup\/(?:vzdump-\w+-|vm\/|ct\/)(\d+)|(?!ha-datacenter\/|iso\/|vztmpl\/|import\/|snippets\/)(?:.*\/)?(?:vm|base|subvol|basevol)-(\d+)-[^/]*$)/.exec(
      volid,
    );
  return match ? Number(match[1] ?? match[2]) : undefined;
}

export function formatOf(volid: string): string {
  return /\.(qcow2|vmdk)$/.exec(volid)?.[1] ?? (/[:/](subvol|basevol)-[^/]*$/.test(volid) ? 'subvol' : 'raw');
}

export function isBase(volid: string): boolean {
  return /[:/]base(vol)?-[^/]*$/.test(volid);
}

/** The name of the base volume that a linked clone's id carries. LVM-thin clones carry none, and need none. */
export function baseOf(volid: string): string | undefined {
  return /:((?:\d+\/)?base(?:vol)?-[^/]+)\//.exec(volid)?.[1];
}

export function asBase(volid: string): string {
  return volid.replace(/(?<=[:/])(vm|subvol)(?=-\d+-disk[^/]*$)/, (prefix) => (prefix === 'vm' ? 'base' : 'basevol'));
}

export function hasLinkedClones(volid: string, guests: Iterable<SimGuest>): boolean {
  if (!isBase(volid)) return false;
  return [...guests].some(({ config }) => Object.values(config).some((value) => String(value).startsWith(`${volid}/`)));
}

export interface VolumeRequest {
  kind: GuestKind;
  vmid: number;
  /** The owner's config, whose volume names are taken. */
  config: GuestConfig;
  snapshots?: SimGuest['snapshots'];
  lostVolumes?: string[];
  cloudinit?: boolean;
  format?: string;
  /** The base volume of a linked clone. */
  base?: string;
}

/** Names a new volume the way that its storage would. */
export function newVolumeId(storage: SimStorage, request: VolumeRequest): string {
  const { kind, vmid, config, cloudinit, format = 'raw', base, snapshots = [], lostVolumes = [] } = request;
  const named = [config, ...snapshots.map((snapshot) => snapshot.config)].flatMap(volumesOf).map(({ volid }) => volid);
  const taken = [...named, ...lostVolumes]
    .filter((volid) => volid.startsWith(`${storage.id}:`))
    .concat(storage.files.map(({ name }) => name));
  let index = 0;
  while (taken.some((volid) => new RegExp(`-${vmid}-disk-${index}(\\.\\w+)?$`).test(volid))) index++;
  const prefix = kind === 'lxc' && (storage.type === 'zfspool' || format === 'subvol') ? 'subvol' : 'vm';
  const name = `${prefix}-${vmid}-${cloudinit ? 'cloudinit' : `disk-${index}`}`;
  const parent = base && isBase(base) && storage.type !== 'lvmthin' ? `${base.slice(storage.id.length + 1)}/` : '';
  if (storage.type === 'btrfs') return `${storage.id}:${vmid}/${name}.${format === 'subvol' ? format : 'raw'}`;
  if (storage.type === 'lvm' && storage.volumeChain && format === 'qcow2') return `${storage.id}:${name}.qcow2`;
  return `${storage.id}:${parent}${holdsFiles(storage) ? `${vmid}/${name}.${base ? 'qcow2' : format}` : name}`;
}

export type Feature = 'snapshot' | 'clone' | 'copy';

export function hasFeature(
  feature: Feature,
  kind: GuestKind,
  storage: SimStorage,
  volid: string,
  ofSnapshot: boolean,
): boolean {
  const qcow2 = formatOf(volid) === 'qcow2';
  const thin = storage.type === 'lvmthin' || storage.type === 'rbd';
  switch (feature) {
    case 'copy':
      return !ofSnapshot || thin || qcow2;
    case 'snapshot':
      return !isBase(volid) && (thin || qcow2 || /^(zfs|btrfs)/.test(storage.type));
    case 'clone':
      if (ofSnapshot) return thin;
      return isBase(volid) && (thin || storage.type === 'zfspool' || (holdsFiles(storage) && kind === 'qemu'));
  }
}
