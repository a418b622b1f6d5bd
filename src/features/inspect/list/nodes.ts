import type { Context } from '../../../cluster/context.ts';
import { nodeRow, nodeRows } from '../../../cluster/survey/nodes.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import type { Listing } from './listing.ts';

export function listNodes(context: Context, scope: Scope): Promise<Listing> {
  return Promise.resolve({ columns: nodeRow.keyof().options, rows: nodeRows(context, scope) });
}
