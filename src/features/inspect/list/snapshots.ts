import type { Context } from '../../../cluster/context.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import { readSnapshotRows } from '../../../cluster/survey/snapshots.ts';
import type { Listing } from './listing.ts';

export async function listSnapshots(context: Context, scope: Scope): Promise<Listing> {
  return {
    columns: ['vmid', 'name', 'node', 'snapshot', 'time', 'age', 'description'],
    rows: await readSnapshotRows(context, scope),
  };
}
