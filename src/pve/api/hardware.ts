import * as z from 'zod';
import { path } from '../request.ts';
import { flag, lenient, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

export interface HostPciDevice {
  /** Such as `0000:01:00.0`. */
  id: string;
  /** Its IOMMU group. Without an IOMMU it has none. */
  group?: number;
  /** Such as `0x030000`. */
  class?: string;
  /** The vendor's and the device's numbers, such as `10de:2231`. */
  model?: string;
  subsystem?: string;
  name?: string;
  isMediated: boolean;
}

export interface HostUsbDevice {
  /** Such as `1-2.3`. A root hub has none. */
  port?: string;
  model?: string;
  name?: string;
  isHub: boolean;
}

const USB_HUB_CLASS = 9;

const word = lenient(text);

function modelOf(vendor: string | undefined, device: string | undefined): string | undefined {
  return vendor && device && `${vendor}:${device}`.replaceAll('0x', '');
}

function nameOf(...parts: (string | undefined)[]): string | undefined {
  return parts.filter(Boolean).join(' ') || undefined;
}

const pciRows = z.array(
  z
    .object({
      id: text,
      iommugroup: numeric,
      class: word,
      vendor: word,
      device: word,
      vendor_name: word,
      device_name: word,
      subsystem_vendor: word,
      subsystem_device: word,
      mdev: lenient(flag),
    })
    .transform(
      (row): HostPciDevice => ({
        id: row.id,
        group: row.iommugroup < 0 ? undefined : row.iommugroup,
        class: row.class,
        model: modelOf(row.vendor, row.device),
        subsystem: modelOf(row.subsystem_vendor, row.subsystem_device),
        name: nameOf(row.vendor_name, row.device_name),
        isMediated: row.mdev ?? false,
      }),
    ),
);

const usbRows = z.array(
  z
    .object({
      busnum: numeric,
      usbpath: word,
      vendid: word,
      prodid: word,
      manufacturer: word,
      product: word,
      class: lenient(numeric),
    })
    .transform(
      (row): HostUsbDevice => ({
        port: row.usbpath && `${row.busnum}-${row.usbpath}`,
        model: modelOf(row.vendid, row.prodid),
        name: nameOf(row.manufacturer, row.product),
        isHub: row.class === USB_HUB_CLASS,
      }),
    ),
);

const mediatedRows = z.array(z.object({ type: text, available: numeric }));

/** Proxmox leaves out some classes unless the list of them is emptied. */
export function getPciDevices(api: Reader, node: string): Promise<HostPciDevice[]> {
  return api.get(path`/nodes/${node}/hardware/pci`, pciRows, { 'pci-class-blacklist': '' });
}

/** This needs `Sys.Modify` on `/`, although it only reads. */
export function getUsbDevices(api: Reader, node: string): Promise<HostUsbDevice[]> {
  return api.get(path`/nodes/${node}/hardware/usb`, usbRows);
}

/** How many more mediated devices of each type these devices can make. By a mapping's name, Proxmox counts only one. */
export async function getMediatedTypes(
  api: Reader,
  node: string,
  addresses: readonly string[],
): Promise<Map<string, number>> {
  const reads = addresses.map((address) => api.get(path`/nodes/${node}/hardware/pci/${address}/mdev`, mediatedRows));
  const types = new Map<string, number>();
  for (const { type, available } of (await Promise.all(reads)).flat())
    types.set(type, (types.get(type) ?? 0) + available);
  return types;
}
