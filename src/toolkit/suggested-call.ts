import * as z from 'zod';
import type { Context } from '../cluster/context.ts';
import type { ListedGuest } from '../cluster/inventory.ts';

export const toolCall = z.object({ tool: z.string(), args: z.record(z.string(), z.unknown()) });

export interface Suggester extends Context {
  /** Whether this server lists the tool. */
  offers(tool: string): boolean;
}

interface Reach {
  changes?: boolean;
  administers?: boolean;
  guests?: readonly ListedGuest[];
}

/** Why this server would refuse a call that a result suggests, if it would. */
export function objectionTo(context: Suggester, tool: string, reach: Reach): string | undefined {
  const { administers, changes = administers, guests = [] } = reach;
  const { effects, paused } = context.api.allowance();
  if (changes && !effects.includes('write')) return 'it is read-only.';
  if (administers && !effects.includes('admin')) return 'its policy does not let it administer nodes.';
  if (!context.offers(tool)) return 'PVE_TOOLS leaves that tool out.';
  if (!changes) return undefined;
  return paused ? 'changes are paused.' : guests.map((guest) => context.api.bounds.objection(guest)).find(Boolean);
}
