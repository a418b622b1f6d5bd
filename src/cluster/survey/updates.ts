import { getUpdates } from '../../pve/api/nodes.ts';
import type { Context } from '../context.ts';
import { askNodes } from '../gaps.ts';
import type { Scope } from './scope.ts';

export type UpdateRow = { node: string; package: string; installed?: string; available: string; origin?: string };

/** Lists each node's updates as of its last refresh of the package index. A node that fails is left out. */
export function readUpdates(context: Context, scope: Scope): Promise<Map<string, UpdateRow[]>> {
  return askNodes(context, scope, 'updates', async (node) => {
    const rows = await getUpdates(context.api, node);
    return rows
      .map((row) => ({
        node,
        package: row.Package,
        installed: row.OldVersion,
        available: row.Version,
        origin: row.Origin,
      }))
      .sort((a, b) => a.package.localeCompare(b.package));
  });
}
