import type { Context } from '../context.ts';
import { askNodes } from '../gaps.ts';
import { readPendingUpdates, type Update } from '../packages/node-packages.ts';
import type { Scope } from './scope.ts';

export type UpdateRow = { node: string } & Update;

/** Lists each node's updates as of its last refresh of the package index. A node that fails is left out. */
export function readUpdates(context: Context, scope: Scope): Promise<Map<string, UpdateRow[]>> {
  return askNodes(context, scope, 'updates', async (node) =>
    (await readPendingUpdates(context, node)).map((update) => ({ node, ...update })),
  );
}
