import type { Context } from '../context.ts';
import { readVolumes, type StorageScope } from '../survey/volumes.ts';
import { type Dated, dated, type Listing } from './listing.ts';

export type ImageRow = Dated & { volid: string; node?: string; content: string; size?: number };

/** ISOs, container templates and disk images to import. */
export async function readImageRows(context: Context, scope: StorageScope): Promise<ImageRow[]> {
  const { volumes } = await readVolumes(context, scope, 'images', ['iso', 'vztmpl', 'import']);
  return volumes.map(({ volid, node, content, size, ctime }) => ({
    volid,
    node,
    content,
    size,
    ...dated(context, ctime),
  }));
}

export async function listImages(context: Context, scope: StorageScope): Promise<Listing> {
  return { columns: ['volid', 'node', 'content', 'size', 'time', 'age'], rows: await readImageRows(context, scope) };
}
