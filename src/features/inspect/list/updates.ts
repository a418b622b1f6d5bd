import type { Context } from '../../../cluster/context.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import { readUpdates } from '../../../cluster/survey/updates.ts';
import type { Listing } from './listing.ts';

export async function listUpdates(context: Context, scope: Scope): Promise<Listing> {
  return {
    columns: ['node', 'package', 'installed', 'available', 'origin'],
    rows: [...(await readUpdates(context, scope)).values()].flat(),
  };
}
