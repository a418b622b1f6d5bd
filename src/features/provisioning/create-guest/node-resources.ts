import type { Context } from '../../../cluster/context.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { type NodeBridges, readBridges } from '../../../cluster/running-network.ts';
import { checkStorage, readStorages } from '../../../cluster/storage/storage.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import type { Storage } from '../../../pve/api/node-storage.ts';
import { disksOf, numbered } from '../../../pve/guest-config.ts';
import { type GuestAddress, path } from '../../../pve/request.ts';
import { isAllocation } from '../../../pve/volume-id.ts';
import { PRIVILEGES } from './privileges.ts';

type GuestType = GuestAddress['type'];

/** What a node offers a new guest, as far as the login may see. */
export interface NodeResources extends NodeBridges {
  node: string;
  storages: Storage[];
}

export async function readNodeResources(context: Context, node: string): Promise<NodeResources> {
  const [storages, bridges] = await Promise.all([readStorages(context, node), readBridges(context.api, node)]);
  return { node, storages, ...bridges };
}

export function defaultBridge({ bridges }: NodeResources): string {
  const names = bridges.map(({ iface }) => iface).sort();
  return names.includes('vmbr0') ? 'vmbr0' : (names[0] ?? 'vmbr0');
}

/** Refuses the storages and bridges in the settings that the node lacks or the login may not use. */
export async function checkNodeResources(
  context: Context,
  site: NodeResources,
  type: GuestType,
  settings: Record<string, string>,
): Promise<void> {
  const allocated = disksOf(settings).flatMap(({ volume, storage }) =>
    storage && isAllocation(volume) ? storage : [],
  );
  for (const storage of new Set(allocated)) await checkStorage(context, site, storage, type);
  for (const [, nic] of numbered(settings, 'net')) {
    const [bridge, tag] = [nic.get('bridge'), nic.get('tag')];
    const listed = site.bridges.find(({ iface }) => iface === bridge);
    // A VNet's rights are under its zone, which the list does not name.
    if (!bridge || (listed && !/bridge$/i.test(listed.type))) continue;
    await requirePrivileges(
      context,
      [path`/sdn/zones/localnetwork/${bridge}` + (tag ? path`/${tag}` : '')],
      PRIVILEGES.main.bridge,
    );
    if (listed) continue;
    const unapplied = site.unapplied.get(bridge);
    if (unapplied) throw new Failure('conflict', `${unapplied}. Settle those edits first, or give another bridge.`);
    const known = joinFirst(site.bridges.map(({ iface }) => iface)) || 'none that this login may use';
    throw new Failure('invalid_input', `${site.node} has no bridge ${quote(bridge)}. It has ${known}.`);
  }
}
