import type { Context } from '../../../cluster/context.ts';
import { dated } from '../../../cluster/dated.ts';
import { readVolumes, type StorageScope } from '../../../cluster/storage/volumes.ts';
import type { Listing } from './listing.ts';

/** ISOs, container templates, disk images, OVAs and the guests of ESXi hosts. */
export async function listImages(context: Context, scope: StorageScope): Promise<Listing> {
  const { volumes } = await readVolumes(context, scope, 'images', ['iso', 'vztmpl', 'import']);
  const rows = volumes.map(({ volid, name, node, content, format, size, ctime }) => ({
    volid,
    name,
    node,
    content,
    // Proxmox gives 0 for an ESXi guest.
    size: format === 'vmx' ? undefined : size,
    ...dated(context, ctime),
  }));
  return {
    columns: ['volid', ...(rows.some(({ name }) => name) ? ['name'] : []), 'node', 'content', 'size', 'time', 'age'],
    rows,
  };
}
