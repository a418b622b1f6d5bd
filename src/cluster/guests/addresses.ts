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

/** Works like `readAddresses`, and adds the MAC of the NIC that each address is on, if it is one of `macs`. */
export async function readRankedAddresses(
  context: Context,
  guest: GuestAddress,
  macs: readonly string[],
): Promise<{ address: string; nic?: string }[]> {
  const rows = await getGuestInterfaces(context.api, guest, OPTIONAL_READ_MS);
  const ranked = rows.flatMap((row) => {
    const nic = macs.find((mac) => mac === (row['hardware-address'] ?? row.hwaddr)?.toLowerCase());
    const rank = nic ? 0 : INNER_BRIDGE.test(row.name) ? 4 : 2;
    const listed = row['ip-addresses']?.map((entry) => entry['ip-address']) ?? [row.inet, row.inet6];
    return listed
      .flatMap((address) => /^[\da-f.:]+/i.exec(address ?? '')?.[0] ?? [])
      .filter((address) => !USELESS.test(address))
      .map((address) => ({ address, nic, rank: rank + Number(address.includes(':')) }));
  });
  return ranked.sort((a, b) => a.rank - b.rank);
}
