import * as z from 'zod';
import { path } from '../../pve/request.ts';
import { maybe, text } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { askNodes } from '../gaps.ts';
import type { Scope } from './scope.ts';

const packages = z.array(z.object({ Package: text, OldVersion: maybe(text), Version: text, Origin: maybe(text) }));

export type UpdateRow = { node: string; package: string; installed?: string; available: string; origin?: string };

/** By node, as of its last refresh of the package index. A node that could not tell is absent. */
export function readUpdates(context: Context, scope: Scope): Promise<Map<string, UpdateRow[]>> {
  return askNodes(context, scope, 'updates', async (node) => {
    const rows = await context.api.get(path`/nodes/${node}/apt/update`, packages);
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
