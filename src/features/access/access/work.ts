import * as z from 'zod';
import { aclEntry, edit } from './edit.ts';

export interface AccessInput {
  action: 'grant' | 'revoke';
  user: string;
  role?: string;
  pool?: string;
  vmid?: string;
  path?: string;
  token?: string;
  expires?: string;
}

/** What an undo needs to know of the time before the change. */
const origin = z.object({
  /** Entries that were waiting for a user or pool that the change makes. */
  found: z.array(aclEntry),
  /** The guests that it is about, since an id can go to another guest. */
  guests: z.array(z.object({ vmid: z.number(), name: z.string().optional() })),
});

export const accessWork = origin.extend({
  action: z.enum(['grant', 'revoke']),
  holder: z.object({ type: aclEntry.shape.type, id: z.string(), account: z.string() }),
  paths: z.array(z.string()),
  roles: z.array(z.string()),
  expires: z.number().optional(),
  edits: z.array(edit),
  /** Other entries still give the holder what a revoke was to take. */
  isLeft: z.boolean().optional(),
});

export type AccessWork = z.infer<typeof accessWork>;

export const undoNote = origin.extend({ change: z.string(), edits: z.array(edit) });

export const accessFields = z.object({
  action: accessWork.shape.action,
  user: z.string().optional(),
  group: z.string().optional(),
  token: z.string().optional(),
  secret: z.string().optional(),
  expires: z.string().optional(),
  paths: z.array(z.string()),
  roles: z.array(z.string()),
  /** What was done. It is empty if everything was already as asked. */
  steps: z.array(z.string()),
  privileges: z.array(z.string()).optional(),
  access_remains: z.boolean().optional(),
});

export type AccessFields = z.infer<typeof accessFields>;
