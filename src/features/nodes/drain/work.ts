import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { guestSet } from '../../../cluster/placement/apart.ts';
import { refusal } from '../../../jobs/guests/each-guest.ts';
import { migrationWork } from '../../guests/migrate/index.ts';

export interface DrainInput {
  node: string;
  targets?: string[];
  apart?: string[];
  reboot?: boolean;
}

export const drainWork = z.object({
  node: z.string(),
  items: z.array(
    z.object({ guest: guestSummary, move: z.union([migrationWork, refusal]), follows: z.number().optional() }),
  ),
  apart: z.array(guestSet),
  reboot: z.boolean(),
  /** Whether HA is expected to bring guests back. */
  failback: z.boolean(),
});

export type DrainWork = z.infer<typeof drainWork>;
