import type { Cluster } from './cluster.ts';
import type { SimNode } from './node.ts';
import { type Properties, parseProperties, splitList } from './property-string.ts';

/** What a test says of a PCI device. The rest follows from the mappings that name it. */
export interface SimPciDevice {
  /** Default: that of its mapping, or else one for its slot. */
  iommugroup?: number;
  /** The vendor's and the device's numbers, such as `10de:2231`. */
  id?: string;
  /** How many mediated devices of each type it can make. */
  mdev?: Record<string, number>;
}

export interface PresentPciDevice extends SimPciDevice {
  address: string;
  iommugroup: number;
  id: string;
  subsystem: string;
}

export function withDomain(address: string): string {
  return /^\w{4,}:/.test(address) ? address : `0000:${address}`;
}

/** The settings of the node's VMs and the entries of mappings that name a device of it. */
function namings(cluster: Cluster, node: SimNode, kind: 'pci' | 'usb'): Properties[] {
  const mapped = [...cluster.mappings[kind].values()]
    .flatMap(({ map }) => map.map((entry) => parseProperties(entry)))
    .filter((entry) => entry.node === node.name);
  const raw = [...cluster.guests.values()]
    .filter((guest) => guest.node === node.name)
    .flatMap(({ config, pending }) => [...Object.entries(config), ...Object.entries(pending)])
    .filter(([key]) => key.startsWith(kind === 'pci' ? 'hostpci' : 'usb'))
    .flatMap(([, value]) => parseProperties(value ?? '', 'host').host ?? [])
    .map((host): Properties => (kind === 'usb' && host.includes(':') ? { id: host } : { path: host }));
  return [...mapped, ...raw];
}

/** A node has each device that a test, one of its VMs or a mapping names, unless it is `absent`. */
export function pciDevicesOf(cluster: Cluster, node: SimNode): PresentPciDevice[] {
  const devices = new Map<string, PresentPciDevice>();
  const declared = Object.keys(node.pci ?? {}).map((path): Properties => ({ path }));
  for (const entry of [...namings(cluster, node, 'pci'), ...declared]) {
    for (const named of splitList(entry.path).map(withDomain)) {
      const address = named.includes('.') ? named : `${named}.0`;
      if (node.absent.includes(named) || devices.has(address)) continue;
      const slot = Number.parseInt(address.slice(-7, -2).replace(':', ''), 16);
      const own = node.pci?.[address];
      devices.set(address, {
        address,
        mdev: own?.mdev,
        id: own?.id ?? entry.id ?? '1234:1111',
        subsystem: entry['subsystem-id'] ?? '1af4:1100',
        iommugroup: node.lacksIommu
          ? -1
          : (own?.iommugroup ?? Number(entry.iommugroup ?? 20 + (slot >> 8) + (slot % 256))),
      });
    }
  }
  return [...devices.values()].sort((a, b) => a.address.localeCompare(b.address));
}

export function usbDevicesOf(cluster: Cluster, node: SimNode): { id: string; port: string }[] {
  const present = namings(cluster, node, 'usb').filter(
    ({ path, id }) => !/^spice$/i.test(path ?? '') && !node.absent.includes(path ?? id ?? ''),
  );
  return [...new Map(present.map((entry) => [entry.path ?? entry.id, entry])).values()].map(({ path, id }, index) => ({
    id: id ?? '1234:5678',
    port: path ?? `3-${index + 1}`,
  }));
}
