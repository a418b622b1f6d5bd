import type { Context } from '../../../cluster/context.ts';
import { dated } from '../../../cluster/dated.ts';
import { readVolumes, type StorageScope } from '../../../cluster/storage/volumes.ts';
import type { Listing } from './listing.ts';

/** ISOs, container templates and disk images to import. */
export async function listImages(context: Context, scope: StorageScope): Promise<Listing> {
  const { volumes } = await readVolumes(context, scope, 'images', ['iso', 'vztmpl', 'import']);
  const rows = volumes.map(({ volid, node, content, size, ctime }) => ({
    volid,
    node,
    content,
    size,
    ...dated(context, ctime),
  }));
  return { columns: ['volid', 'node', 'content', 'size', 'time', 'age'], rows };
}
