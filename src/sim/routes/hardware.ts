import { flag, required, text } from '../api/params.ts';
import { onCluster, type Route, route } from '../api/route.ts';
import { pciDevicesOf, usbDevicesOf } from '../model/hardware.ts';
import { freeMediated } from '../model/mappings.ts';

const VENDORS: Record<string, string> = { '10de': 'NVIDIA Corporation', '8086': 'Intel Corporation' };

const pci = route({
  method: 'GET',
  path: '/nodes/{node}/hardware/pci',
  permission: onCluster('Sys.Audit', 'Sys.Modify'),
  params: { 'pci-class-blacklist': text(), verbose: flag() },
  handle: ({ cluster, node }) =>
    pciDevicesOf(cluster, cluster.node(node)).map(({ address, id, subsystem, iommugroup, mdev }) => {
      const [vendor = '', device] = id.split(':');
      const [subsystemVendor, subsystemDevice] = subsystem.split(':');
      return {
        id: address,
        class: '0x030000',
        vendor: `0x${vendor}`,
        device: `0x${device}`,
        vendor_name: VENDORS[vendor] ?? 'Simulated',
        device_name: `Device ${device}`,
        subsystem_vendor: `0x${subsystemVendor}`,
        subsystem_device: `0x${subsystemDevice}`,
        subsystem_vendor_name: 'Simulated',
        iommugroup,
        ...(mdev && { mdev: 1 }),
      };
    }),
});

const mediated = route({
  method: 'GET',
  path: '/nodes/{node}/hardware/pci/{pci-id-or-mapping}/mdev',
  permission: onCluster('Sys.Audit', 'Sys.Modify'),
  params: { 'pci-id-or-mapping': required(text()) },
  handle: ({ cluster, node, params }) =>
    [...freeMediated(cluster, node, params['pci-id-or-mapping'])].map(([type, available]) => ({
      type,
      available,
      description: '',
    })),
});

const usb = route({
  method: 'GET',
  path: '/nodes/{node}/hardware/usb',
  permission: onCluster('Sys.Modify'),
  handle: ({ cluster, node }) =>
    usbDevicesOf(cluster, cluster.node(node)).map(({ id, port }, index) => {
      const [vendid, prodid] = id.split(':');
      const [bus, usbpath] = port.split('-');
      const place = { busnum: Number(bus), devnum: index + 2, level: 1, port: index, usbpath };
      return {
        ...place,
        class: 0,
        speed: '480',
        vendid,
        prodid,
        manufacturer: 'Simulated',
        product: `Device ${prodid}`,
      };
    }),
});

export const hardwareRoutes: Route[] = [pci, mediated, usb];
