import { getGuestInterfaces } from '../../pve/api/agent.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';

const USELESS = /^(127\.|169\.254\.|::1$|fe[89ab].:)/i;
const INNER_BRIDGE = /^(docker|br-|virbr|veth|cni|flannel|cali|lxc|lxd|podman)/;

/**
 * A running guest's addresses, the most useful first: those on the NICs that Proxmox gave it, IPv4 before IPv6,
 * and bridges inside the guest last. Loopback and link-local addresses are left out.
 */
export async function readAddresses(context: Context, guest: GuestAddress, macs: readonly string[]): Promise<string[]> {
  return [...new Set((await readRankedAddresses(context, guest, macs)).map(({ address }) => address))];
}

export interface ReportedAddress {
  address: string;
  prefix?: number;
  /** The interface's name in the guest. */
  name: string;
  /** The interface's MAC, if it is one of `macs`. */
  nic?: string;
  /** The interface's MAC, unless it is a tunnel or a bridge for containers in the guest. */
  mac?: string;
}

/** Works like `readAddresses`, and adds the interface that each address is on. */
export async function readRankedAddresses(
  context: Context,
  guest: GuestAddress,
  macs: readonly string[],
): Promise<ReportedAddress[]> {
  const rows = await getGuestInterfaces(context.api, guest, OPTIONAL_READ_MS);
  const ranked = rows.flatMap((row) => {
    const { name } = row;
    const own = (row['hardware-address'] ?? row.hwaddr)?.toLowerCase();
    const nic = macs.find((each) => each === own);
    const rank = nic ? 0 : INNER_BRIDGE.test(name) ? 4 : 2;
    const mac = rank < 4 && /[1-9a-f]/.test(own ?? '') ? own : undefined;
    const listed = row['ip-addresses']?.map((entry) => `${entry['ip-address'] ?? ''}/${entry.prefix ?? ''}`);
    return (listed ?? [row.inet, row.inet6]).flatMap((text) => {
      const [, address, length] = /^([\da-f.:]+)[^/]*(?:\/(\d+))?/i.exec(text ?? '') ?? [];
      if (!address || USELESS.test(address)) return [];
      return {
        address,
        prefix: Number(length) || undefined,
        name,
        nic,
        mac,
        rank: rank + Number(address.includes(':')),
      };
    });
  });
  return ranked.sort((a, b) => a.rank - b.rank);
}
