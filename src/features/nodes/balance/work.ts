import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { migrationWork } from '../../guests/migrate/index.ts';
import { load, nodeLoad } from './load.ts';

export interface BalanceInput {
  select?: string;
  apart?: string[];
  max_moves?: number;
}

export const balanceWork = z.object({
  nodes: z.array(nodeLoad),
  /** In the order in which they move. `needs` is the memory that must be free on the target. */
  items: z.array(z.object({ guest: guestSummary, move: migrationWork, load, needs: z.number() })),
  /** Why nothing moves. */
  reason: z.string().optional(),
  /** Names the file in which this call's last plan is noted. */
  key: z.string(),
  /** The caller was shown other moves, which are no longer right. */
  outdated: z.boolean().optional(),
});

export type BalanceWork = z.infer<typeof balanceWork>;
