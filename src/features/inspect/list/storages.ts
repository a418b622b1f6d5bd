import type { Context } from '../../../cluster/context.ts';
import type { StorageScope } from '../../../cluster/storage/volumes.ts';
import { readStorageRows, storageRow } from '../../../cluster/survey/storages.ts';
import type { Listing } from './listing.ts';

export async function listStorages(context: Context, scope: StorageScope): Promise<Listing> {
  return { columns: storageRow.keyof().options, rows: await readStorageRows(context, scope) };
}
