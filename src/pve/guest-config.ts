import { parseSize } from '../core/units.ts';
import { parseProperties } from './property-string.ts';
import { isTrue, splitList } from './values.ts';

export type GuestConfig = Record<string, string | number>;

export const NAME_KEY = { vm: 'name', container: 'hostname' } as const;

export function nameIn(config: GuestConfig): string | undefined {
  return (config.name ?? config.hostname)?.toString();
}

export function tagsIn(config: GuestConfig): string[] {
  return splitList(config.tags?.toString());
}

export function isWindows({ ostype }: GuestConfig): boolean {
  return String(ostype).startsWith('w');
}

export const DISK_KEY = /^((ide|sata|scsi|virtio|efidisk|tpmstate|mp|unused)\d+|rootfs)$/;

export interface Disk {
  key: string;
  /** A volume id, a host path, `cdrom` or `none`. */
  volume: string;
  /** Absent unless the volume is on a storage. */
  storage?: string;
  bytes?: number;
  role: 'data' | 'cloudinit' | 'cdrom' | 'unused';
}

export function parseDisk(key: string, value: string): Disk | undefined {
  if (!DISK_KEY.test(key)) return undefined;
  const properties = parseProperties(value);
  const volume = properties.get('') ?? properties.get('file') ?? properties.get('volume') ?? '';
  const role = (): Disk['role'] => {
    if (key.startsWith('unused')) return 'unused';
    if (/[-:]cloudinit(\.\w+)?$/.test(volume)) return 'cloudinit';
    return properties.get('media') === 'cdrom' ? 'cdrom' : 'data';
  };
  const storage = /^([a-z][\w.-]*):/i.exec(volume)?.[1];
  return { key, volume, storage, bytes: parseSize(properties.get('size') ?? ''), role: role() };
}

export function disksOf(config: GuestConfig): Disk[] {
  return Object.keys(config)
    .sort()
    .flatMap((key) => parseDisk(key, String(config[key])) ?? []);
}

export function hasCloudInit(config: GuestConfig): boolean {
  return disksOf(config).some(({ role }) => role === 'cloudinit');
}

/** The property strings under numbered keys such as `net0`, by key. */
export function numbered(config: GuestConfig, prefix: string): [string, Map<string, string>][] {
  return Object.keys(config)
    .filter((key) => key.startsWith(prefix) && /^\d+$/.test(key.slice(prefix.length)))
    .sort()
    .map((key) => [key, parseProperties(String(config[key]))]);
}

export function macsOf(config: GuestConfig): string[] {
  const values = numbered(config, 'net').flatMap(([, nic]) => [...nic.values()]);
  return values.filter((value) => /^([0-9a-f]{2}:){5}[0-9a-f]{2}$/i.test(value)).map((mac) => mac.toLowerCase());
}

/** The addresses that cloud-init or a container's NICs are given, each with its setting and property. */
export function staticAddressesOf(config: GuestConfig): { key: string; property: string; cidr: string }[] {
  return [...numbered(config, 'ipconfig'), ...numbered(config, 'net')].flatMap(([key, properties]) =>
    [...properties].flatMap(([property, cidr]) =>
      /^ip6?$/.test(property) && cidr.includes('/') ? { key, property, cidr } : [],
    ),
  );
}

export function agentEnabled(config: GuestConfig): boolean {
  return isTrue(parseProperties(String(config.agent ?? ''), 'enabled').get('enabled'));
}

/** Keys that tie a VM to hardware of its node. Cluster-wide mappings do not. */
export function hostDevicesOf(config: GuestConfig): string[] {
  return ['hostpci', 'usb', 'serial', 'parallel']
    .flatMap((prefix) => numbered(config, prefix))
    .filter(
      ([, device]) => !device.has('mapping') && !/^(spice|socket)$/i.test(device.get('') ?? device.get('host') ?? ''),
    )
    .map(([key]) => key);
}
