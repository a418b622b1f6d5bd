import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { refusal } from '../../../jobs/guests/each-guest.ts';

export interface RecoverInput {
  vmid: string;
  target?: string;
  storage?: string;
  apart?: string[];
  parallel?: number;
}

const handover = z.object({
  target: z.string(),
  /** A digest of the config that the plan judged. */
  config: z.string(),
  /** When its replica was made, in seconds since the epoch, if it is to use one. */
  replicated: z.number().optional(),
});

const item = z.object({
  guest: guestSummary,
  /** Text says why the guest is not for this call to recover. */
  outcome: z.union([handover, refusal, z.string()]),
});

export const recoveryWork = z.object({ recoveries: z.array(item), selected: z.boolean(), parallel: z.number() });

export const recoveredFields = guestSummary.extend({
  from: z.string().optional(),
  recovered: z.boolean().optional(),
  /** The time of its data, if that comes from a replica. */
  replica_time: z.string().optional(),
});

export type Handover = z.infer<typeof handover>;
export type Recovery = z.infer<typeof item>;
export type RecoveryWork = z.infer<typeof recoveryWork>;
