import { joinFirst } from '../../core/text.ts';
import { label } from '../guest.ts';
import { type Inventory, isUnknownNode, type ListedGuest } from '../inventory.ts';

// Renaming or removing a node leaves its guests' configs in the old name's folder. No node serves them, but their ids
// stay taken.

const FOLDERS = { vm: 'qemu-server', container: 'lxc' };

/** How to hand a stray guest to a node. */
export function strayRemedy({ nodes }: Inventory, { vmid, node, type }: ListedGuest): string {
  const [only, other] = nodes;
  const home = only && !other ? only.node : 'NODE';
  const move = `mv /etc/pve/nodes/${node}/${FOLDERS[type]}/${vmid}.conf /etc/pve/nodes/${home}/${FOLDERS[type]}/`;
  return `Make sure that it runs nowhere else, then move its config to the node that has its disks, in a shell there: ${move}`;
}

/** One sentence for each such node among these guests', with the remedy. */
export function describeStrays(inventory: Inventory, guests: readonly ListedGuest[]): string[] {
  return [...inventory.silent.keys()].flatMap((node) => {
    const strays = isUnknownNode(inventory, node) ? guests.filter((guest) => guest.node === node) : [];
    const [first] = strays;
    if (!first) return [];
    const cause = `node ${node} was renamed or removed, but the config of ${joinFirst(strays.map(label))} is still under that name, where no node can read, start or change it.`;
    return `${cause} ${strays.length > 1 ? 'Do this for each. ' : ''}${strayRemedy(inventory, first)}`;
  });
}
