import { isIPv6 } from 'node:net';
import * as z from 'zod';
import { type GuestConfig, macsOf, numbered } from '../../../../pve/guest-config.ts';
import { splitList } from '../../../../pve/values.ts';

/** A node's resolver, which Proxmox gives to a VM that names none. */
export const resolver = z.object({ servers: z.array(z.string()), search: z.array(z.string()) });

export type Resolver = z.infer<typeof resolver>;

function subnetOf(address: string | undefined, gateway: string | undefined, dhcp: string): object[] {
  if (!address) return [];
  if (address === 'dhcp') return [{ type: dhcp }];
  if (address === 'auto') return [{ type: 'ipv6_slaac' }];
  return [{ type: isIPv6(address.split('/')[0] ?? '') ? 'static6' : 'static', address, gateway }];
}

/** The network of Proxmox's own drive, in version 1 of cloud-init's format, which every renderer takes. */
export function networkConfigOf(config: GuestConfig, ofNode: Resolver | undefined): object {
  const nics = numbered(config, 'ipconfig').flatMap(([key, parts]) => {
    const index = key.replace('ipconfig', '');
    const [mac] = macsOf({ net0: config[`net${index}`] ?? '' });
    const subnets = [
      ...subnetOf(parts.get('ip'), parts.get('gw'), 'dhcp4'),
      ...subnetOf(parts.get('ip6'), parts.get('gw6'), 'dhcp6'),
    ];
    return mac ? { type: 'physical', name: `eth${index}`, mac_address: mac, subnets } : [];
  });
  const address = config.nameserver ? splitList(String(config.nameserver)) : (ofNode?.servers ?? []);
  const search = config.searchdomain ? splitList(String(config.searchdomain)) : (ofNode?.search ?? []);
  const dns = address.length + search.length > 0 ? [{ type: 'nameserver', address, search }] : [];
  return { version: 1, config: [...nics, ...dns] };
}
