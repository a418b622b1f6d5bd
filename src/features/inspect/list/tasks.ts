import type { Context } from '../../../cluster/context.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import { readTaskRows } from '../../../cluster/survey/tasks.ts';
import type { Listing } from './listing.ts';

export async function listTasks(context: Context, scope: Scope): Promise<Listing> {
  return {
    columns: ['time', 'age', 'type', 'vmid', 'node', 'result', 'error', 'duration', 'user', 'upid'],
    rows: await readTaskRows(context, scope),
  };
}
