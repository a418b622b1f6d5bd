import type { GuestConfig, GuestKind, SimGuest, SimInterface } from './guest.ts';
import { type Properties, parseProperties, printProperties } from './property-string.ts';

export const NIC_KEY = /^net\d+$/;
export const NIC_MODELS = (
  'virtio e1000 e1000e e1000-82540em e1000-82544gc e1000-82545em i82551 i82557b i82559er ' +
  'ne2k_isa ne2k_pci pcnet rtl8139 vmxnet3'
).split(' ');

interface Nic {
  /** A VM's adapter model, or a container's interface name. */
  device: string;
  mac: string | undefined;
  options: Properties;
}

export function parseNic(kind: GuestKind, value: string | number): Nic {
  if (kind === 'lxc') {
    const { name = 'eth0', hwaddr, ...options } = parseProperties(value);
    return { device: name, mac: hwaddr, options };
  }
  const { model, macaddr, ...rest } = parseProperties(value, 'model');
  const device = model ?? NIC_MODELS.find((name) => name in rest) ?? 'virtio';
  const { [device]: mac = macaddr, ...options } = rest;
  return { device, mac, options };
}

/** The NIC as Proxmox stores it, with this MAC address. */
export function printNic(kind: GuestKind, { device, options }: Nic, mac: string): string {
  if (kind === 'qemu') return printProperties({ ...options, '': `${device}=${mac}` });
  return printProperties({ type: 'veth', ...options, hwaddr: mac, '': `name=${device}` });
}

export function nicsOf(kind: GuestKind, config: GuestConfig): (Nic & { key: string })[] {
  return Object.entries(config)
    .filter(([key]) => NIC_KEY.test(key))
    .map(([key, value]) => ({ key, ...parseNic(kind, value) }));
}

/** The ACL paths on which a NIC needs `SDN.Use`. */
export function bridgePaths({ options: { bridge, tag } }: Nic): string[] {
  if (!bridge) return [];
  return [`/sdn/zones/localnetwork/${bridge}${tag ? `/${tag}` : ''}`];
}

const LEASE_RANGES = ['192.0.2', '198.51.100', '203.0.113'];
const FIRST_LEASE = 20;
const LEASES_PER_RANGE = 230;

/** The documentation ranges are small, so a very large estate repeats addresses. */
export function leaseAddress(index: number): string {
  const range = LEASE_RANGES[Math.floor(index / LEASES_PER_RANGE) % LEASE_RANGES.length];
  return `${range}.${FIRST_LEASE + (index % LEASES_PER_RANGE)}`;
}

/** What the guest's own system would list. Until `addressed`, its NICs have only link-local addresses. */
export function interfacesOf(guest: SimGuest, addressed: boolean): SimInterface[] {
  if (guest.interfaces) return guest.interfaces;
  const windows = guest.os === 'windows';
  const nics = nicsOf(guest.kind, guest.config).map(({ key, device, mac = '00:00:00:00:00:00', options }, index) => {
    const { ip = 'dhcp' } = guest.kind === 'lxc' ? options : parseProperties(guest.config[`ipconfig${key.slice(3)}`]);
    const leased = index === 0 && guest.lease ? [`${guest.lease}/24`] : [];
    const assigned = ip.includes('/') ? [ip] : ip === 'dhcp' ? leased : [];
    const vmName = windows ? `Ethernet${index ? ` ${index + 1}` : ''}` : `eth${index}`;
    return {
      name: guest.kind === 'lxc' ? device : vmName,
      mac: mac.toLowerCase(),
      addresses: [...(addressed && options.link_down !== '1' ? assigned : []), linkLocal(mac)],
    };
  });
  const loopback = { name: windows ? 'Loopback Pseudo-Interface 1' : 'lo', addresses: ['127.0.0.1/8', '::1/128'] };
  return [loopback, ...guest.extraInterfaces, ...nics];
}

function linkLocal(mac: string): string {
  const [a = 0, b = 0, c = 0, d = 0, e = 0, f = 0] = mac.split(':').map((byte) => Number.parseInt(byte, 16));
  const groups = [((a ^ 2) << 8) | b, (c << 8) | 0xff, 0xfe00 | d, (e << 8) | f];
  return `fe80::${groups.map((group) => group.toString(16)).join(':')}/64`;
}
