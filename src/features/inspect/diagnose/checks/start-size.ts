import type { Context } from '../../../../cluster/context.ts';
import { warnIfHidden } from '../../../../cluster/gaps.ts';
import { freeMemoryOf } from '../../../../cluster/inventory.ts';
import { formatSize } from '../../../../core/units.ts';
import { type GuestConfig, numbered } from '../../../../pve/guest-config.ts';
import { AUDIT } from '../../../../pve/privileges.ts';
import { parseProperties } from '../../../../pve/property-string.ts';
import { configOf } from './configs.ts';
import type { Obstacle, Start } from './obstacle.ts';

function cpusIn({ sockets, smp, cores }: GuestConfig): number {
  return Number(sockets ?? smp ?? 1) * Number(cores ?? 1);
}

/** Sizes come from the config, since the status leaves out what is pending and caps `cpus` at the node's. */
export async function sizeObstacles(context: Context, { target, guest, config }: Start): Promise<Obstacle[]> {
  const { node, type, figures } = guest;
  if (type !== 'vm') return [];
  const host = target.inventory.nodes.find((listed) => listed.node === node)?.figures;
  if (!host?.maxcpu) await warnIfHidden(context, `the size of ${node}`, `/nodes/${node}`, [AUDIT.node]);
  const current = await configOf(context, target, guest);
  // That cap tells the node's CPUs to a login that may not see the node.
  const cap = !current.vcpus && figures.cpus && figures.cpus < cpusIn(current) ? figures.cpus : Infinity;
  const [cpus, nodeCpus] = [cpusIn(config), host?.maxcpu || cap];
  const memory = Number(parseProperties(String(config.memory ?? ''), 'current').get('current') ?? 512) * 2 ** 20;
  // Otherwise QEMU takes memory only as the guest uses it.
  const isPinned = 'hugepages' in config || numbered(config, 'hostpci').length > 0;
  const room = (isPinned ? freeMemoryOf(target.inventory, node) : host?.maxmem) ?? Infinity;
  const remedy = 'Make it smaller with pve_configure, or move it to a larger node.';
  return [
    cpus > nodeCpus ? { seen: `it has ${cpus} CPUs, and ${node} only ${nodeCpus}`, remedy } : [],
    Number(config.vcpus) > cpus
      ? { seen: `vcpus is ${config.vcpus}, but its sockets and cores make only ${cpus}`, remedy: 'Lower vcpus.' }
      : [],
    memory > room
      ? {
          seen: `it has ${formatSize(memory)} of memory, and ${node} only ${formatSize(room)}${isPinned ? ' free' : ''}`,
          remedy,
        }
      : [],
  ].flat();
}
