import type { HostPciDevice } from '../../pve/api/hardware.ts';
import type { Mapping } from '../../pve/api/mappings.ts';
import { type GuestConfig, numbered } from '../../pve/guest-config.ts';

export type DeviceKind = 'pci' | 'usb';

export const KEY_PREFIX = { pci: 'hostpci', usb: 'usb' } as const;

/** A `hostpci` or `usb` setting. A start takes the first of its `choices` whose addresses are all free. */
export interface DeviceUse {
  key: string;
  kind: DeviceKind;
  mapping?: string;
  /** The type of a mediated device, which is a share of one that other VMs can use too. */
  mdev?: string;
  /** PCI addresses, or a USB device's port or id. */
  choices: string[][];
}

function addressesIn(kind: DeviceKind, path: string): string[] {
  if (kind === 'usb') return [path.toLowerCase().replaceAll('0x', '')];
  return path
    .toLowerCase()
    .split(';')
    .map((address) => (/^\w{4,}:/.test(address) ? address : `0000:${address}`));
}

/** The devices that a mapping stands for on a node. */
export function choicesOf(kind: DeviceKind, mapping: Mapping | undefined, node: string): string[][] {
  return (mapping?.entries ?? []).flatMap((entry) => {
    const path = entry.path ?? entry.id;
    return entry.node === node && path ? [addressesIn(kind, path)] : [];
  });
}

export function usesOf(kind: DeviceKind, config: GuestConfig, node: string, mappings: readonly Mapping[]): DeviceUse[] {
  return numbered(config, KEY_PREFIX[kind]).flatMap(([key, device]) => {
    const [mapping, host = ''] = [device.get('mapping'), device.get('') ?? device.get('host')];
    if (!mapping && /^(spice)?$/i.test(host)) return [];
    const listed = mappings.find(({ id }) => id === mapping);
    const choices = mapping ? choicesOf(kind, listed, node) : [addressesIn(kind, host)];
    return { key, kind, mapping, mdev: device.get('mdev'), choices };
  });
}

/** A PCI address without a function, such as `0000:01:00`, stands for all of the device's. */
export function overlap(kind: DeviceKind, some: readonly string[], others: readonly string[]): boolean {
  const covers = (a: string, b: string): boolean => a === b || (kind === 'pci' && b.startsWith(`${a}.`));
  return some.some((a) => others.some((b) => covers(a, b) || covers(b, a)));
}

/** Whether each device that `use` could take is one that `other` could take too. */
export function isWithin(use: DeviceUse, other: DeviceUse): boolean {
  return use.choices.length > 0 && use.choices.every((choice) => overlap(use.kind, choice, other.choices.flat()));
}

/** Proxmox does not tell which of its choices a VM took. All are taken once `all` has as many users of them. */
export function isExhausted(use: DeviceUse, all: readonly DeviceUse[]): boolean {
  return all.filter((other) => !other.mdev && isWithin(other, use)).length >= use.choices.length;
}

/** The kernel hands a whole IOMMU group to one VM, so a PCI device takes the others of its group with it. */
export function withGroup(addresses: readonly string[], present: readonly HostPciDevice[]): string[] {
  const groups = present.filter(({ id }) => overlap('pci', [id], addresses)).map(({ group }) => group);
  return [
    ...addresses,
    ...present.filter(({ group }) => group !== undefined && groups.includes(group)).map(({ id }) => id),
  ];
}
