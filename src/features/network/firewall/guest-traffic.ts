import { isIP } from 'node:net';
import type { Context } from '../../../cluster/context.ts';
import { contains } from '../../../cluster/firewall/addresses.ts';
import { known } from '../../../cluster/firewall/model.ts';
import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { attempt } from '../../../core/errors.ts';
import { getClusterStatus } from '../../../pve/api/cluster.ts';
import { readGuestAddresses } from './peer.ts';
import type { Server } from './servers.ts';
import { API_PORT, addressToward, type Flow, readHostAddresses } from './vital-traffic.ts';

export type GuestFlow = Omit<Flow, 'place'>;

/** The addresses from which the nodes reach an address. There are none if the nodes cannot be read. */
async function readNodesToward(context: Context, address: string): Promise<string[]> {
  const members = known(await attempt(getClusterStatus(context.api))) ?? [];
  const hosts = await Promise.all(
    members.flatMap(({ type, name }) => (type === 'node' ? readHostAddresses(context, name) : [])),
  );
  return hosts.flatMap((addresses) => addressToward(addresses, address) ?? []);
}

/** What must keep passing a guest in which we run, which is our proxy or gateway, or which serves the nodes. */
export async function readGuestFlows(
  context: Context,
  guest: GuestSummary,
  servers: readonly Server[],
): Promise<GuestFlow[]> {
  const { localAddress = '', remoteAddress = '', remotePort } = context.api.link() ?? {};
  const isRemote = isIP(remoteAddress) > 0 && !contains('127.0.0.0/8', remoteAddress) && remoteAddress !== '::1';
  if (!isRemote && !servers.some(({ address }) => address)) return [];
  const addresses = Object.values(await readGuestAddresses(context, guest)).flat();
  const ours = {
    what: `our own connection, which runs through ${label(guest)}`,
    proto: 'tcp',
    dport: String(remotePort),
  };
  const flows: GuestFlow[] = [];
  if (isRemote && addresses.includes(localAddress)) {
    flows.push({ ...ours, direction: 'out', own: localAddress, peers: [remoteAddress] });
  } else if (isRemote && addresses.includes(remoteAddress)) {
    const peers = await readNodesToward(context, remoteAddress);
    flows.push({ ...ours, direction: 'in', own: remoteAddress, peers: [localAddress] });
    flows.push({ ...ours, direction: 'out', dport: String(API_PORT), own: remoteAddress, peers });
  }
  for (const { what, address: own, dport } of servers) {
    if (!own || !addresses.includes(own)) continue;
    const peers = await readNodesToward(context, own);
    flows.push({ what: `${what}, which ${label(guest)} serves`, direction: 'in', proto: 'tcp', dport, own, peers });
  }
  return flows;
}
