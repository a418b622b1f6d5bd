import type { Cluster } from '../model/cluster.ts';
import { configFile, isRunning } from '../model/guest.ts';
import { interfacesOf } from '../model/network.ts';
import { powerOff } from '../model/power.ts';
import type { Printed } from './call.ts';

export function readConfigs(cluster: Cluster, node: string): Printed {
  if (!cluster.nodes.has(node)) return { exitCode: 1, stderr: `cd: /etc/pve/nodes/${node}: No such file or directory` };
  const guests = cluster.guestsInOrder().filter((guest) => guest.node === node);
  const lines = guests.flatMap(({ kind, vmid, config }) => [
    `guest ${kind === 'qemu' ? 'qemu-server' : 'lxc'}/${vmid}.conf`,
    ...Object.entries(config)
      .filter(([key]) => key !== 'cipassword' && key !== 'description')
      .map(([key, value]) => `setting ${key}: ${value}`),
  ]);
  return { lines };
}

/** The guest is stopped on its new node, whatever its old one may still be doing. */
export function moveConfig(cluster: Cluster, via: string, [from = '', to = '', file = '']: readonly string[]): Printed {
  const guest = cluster
    .guestsInOrder()
    .find(({ kind, node, vmid }) => configFile(kind, node, vmid) === `nodes/${node}/${file}`);
  if (guest?.node !== from) return { lines: [guest?.node === to ? 'state moved' : 'state missing'] };
  if (cluster.partition.sees(via, from)) return { lines: ['state online'] };
  if (!cluster.partition.isQuorate(via))
    return { exitCode: 1, stderr: `mv: cannot move '/etc/pve/nodes/${from}/${file}': Permission denied` };
  powerOff(guest);
  guest.node = to;
  return { lines: ['state moved'] };
}

/** A node that `via` sees answers, and so do its running guests. */
export function probe(cluster: Cluster, via: string, addresses: readonly string[], others: Set<string>): Printed {
  const nodes = [...cluster.nodes.values()].filter(({ name }) => cluster.partition.sees(via, name));
  const guests = cluster
    .guestsInOrder()
    .filter((each) => isRunning(each) && nodes.some(({ name }) => name === each.node));
  const answering = new Set([
    ...others,
    ...nodes.flatMap(({ name, ip }) => [name, ip]),
    ...guests.flatMap((guest) =>
      interfacesOf(guest, true).flatMap((nic) => nic.addresses.map((cidr) => cidr.split('/')[0])),
    ),
  ]);
  return {
    lines: addresses.map((address) => (answering.has(address) ? `answers ${address} a ping` : `silent ${address}`)),
  };
}
