import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { identity } from '../../../guard/guest-facts.ts';
import { cloneWork } from '../clone/index.ts';
import { creationWork } from '../create-guest/index.ts';
import { cidataWork } from './user-data/plan.ts';

/** What each guest goes through, in order. */
export const STEPS = ['create', 'place', 'configure', 'start', 'agent', 'cloud-init', 'address', 'run'] as const;

export type Step = (typeof STEPS)[number];

const recipe = z.discriminatedUnion('by', [
  z.object({
    by: z.literal('clone'),
    work: cloneWork,
    grow: z.object({ disk: z.string(), bytes: z.number() }).optional(),
    /** The settings that `devices` adds. */
    devices: z.record(z.string(), z.string()).optional(),
  }),
  z.object({ by: z.literal('create'), work: creationWork }),
]);

const item = z.object({
  /** This has the id that the plan showed. The guest gets another if that is taken by then. */
  guest: guestSummary.required({ name: true }),
  recipe,
  ip: z.string().optional(),
  /** Every static address that it is given, without prefixes. */
  statics: z.array(z.string()),
  cidata: cidataWork.optional(),
});

/** A guest that an earlier, identical call has finished. */
const existing = z.object({
  guest: guestSummary,
  change: z.string(),
  marks: identity,
  /** What that call found wrong with it. */
  flaw: z.string().optional(),
});

export const provisionWork = z.object({
  items: z.array(item),
  existing: z.array(existing).default([]),
  /** A hash of the arguments, by which a repeated call for several guests recognises this one. */
  fingerprint: z.string().optional(),
  /** Why policy keeps us from asking cloud-init, if it does. */
  execRefusal: z.string().optional(),
  /** Whether there is a script. Its text is never stored. */
  runs: z.boolean(),
  keep: z.boolean(),
});

export type BuildPlan = z.infer<typeof recipe>;
export type Existing = z.infer<typeof existing>;
export type Item = z.infer<typeof item>;
export type ProvisionWork = z.infer<typeof provisionWork>;
