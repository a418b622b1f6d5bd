import * as z from 'zod';
import { identity } from '../guard/guest-facts.ts';

/** How to revert one step, as the journal keeps it. */
export const reversal = z.object({
  vmid: z.number(),
  /** Where the step changed or made it. Otherwise the journal has it from the approval. */
  identity: identity.optional(),
  /** The operation that reverts it, with its arguments besides `vmid`. */
  by: z.enum(['configure', 'power', 'destroy', 'migrate', 'snapshot']),
  args: z.record(z.string(), z.unknown()),
  /** What the step left. If any of it differs, someone has changed it since. */
  left: z.object({
    state: z.string().optional(),
    node: z.string().optional(),
    /** Config keys, and `pool` and `ha`. Null is absent. */
    settings: z.record(z.string(), z.string().nullable()).optional(),
    /** Volumes that it left as unused disks. */
    detached: z.array(z.string()).optional(),
    snapshot: z.object({ name: z.string(), time: z.number().optional() }).optional(),
  }),
});

export const undoNote = z.union([z.object({ cannot: z.string() }), reversal]);

export type Reversal = z.infer<typeof reversal>;
export type Undo = z.infer<typeof undoNote>;
