import type * as z from 'zod';
import type { Context } from '../cluster/context.ts';
import { Failure } from '../core/errors.ts';
import type { Identity } from '../guard/guest-facts.ts';
import type { ApiRequest } from '../pve/request.ts';
import type { Undo } from './undo-note.ts';

/** The job cannot go on for now, but is not over; the message, if any, says why. Not a `Failure`, so that no handler mistakes it for one. */
export class Interrupted extends Error {}

/** Follows from what the job has stored, so every replay would end in it again. */
export class FinalFailure extends Failure {}

/**
 * What `apply` works with. After a crash another process runs `apply` again from the top, so whatever was chosen
 * or sent is remembered under a key, and looked up before it is done again.
 */
export interface Job<Input = unknown> extends Context {
  readonly id: string;
  /** The call's arguments. They are never stored, so this interrupts a replay by `pve_wait`: ask before each write. */
  input(): Input;
  recall<T>(key: string, schema: z.ZodType<T>): T | undefined;
  /** `undefined` forgets. */
  remember(key: string, value: unknown): void;
  /** Like `remember`, but on disk before it returns: for what precedes a write. */
  intend(key: string, value: unknown): void;
  /** Notes that a write has left and may have had an effect. */
  wrote(): void;
  /** Notes a finished step, in words for the caller. */
  did(text: string): void;
  /** How the approval knows a request. */
  kindOf(request: ApiRequest): string;
  /** Notes that a request of this kind has had its effect, so that a resumed job does not ask for it again. */
  finished(kind: string): void;
  /** Journals a task as this job's, which no reply has shown. */
  adopt(upid: string): void;
  /** Set if the job was resumed so late that what it finished before is not the answer to this call. */
  readonly idleSince?: number;
  /** Keeps other running jobs from something until `release` is called. Waits for its turn. */
  exclusively(what: string): Promise<{ release(): void }>;
  /** Notes that the job has provably made this guest, which it may then set up or remove. */
  made(vmid: number, identity?: Identity): void;
  /** Journals how to revert a step. A later note under the same key replaces it. */
  undoable(key: string, undo: Undo): void;
  /** Reserves a name or id among all jobs until this one ends. Gives the rival job's id if it is taken. */
  claim(what: string): string | undefined;
  save(name: string, value: unknown): void;
  load<T>(name: string, schema: z.ZodType<T>): T | undefined;
  /** Removes credentials from text that is about to be saved. */
  redact(text: string): string;
}

/** Does `work` unless an earlier run of the job has. */
export async function once<T>(job: Job, key: string, schema: z.ZodType<T>, work: () => Promise<T>): Promise<T> {
  const earlier = job.recall(key, schema);
  if (earlier !== undefined) return earlier;
  const value = await work();
  job.remember(key, value);
  return value;
}

/** The same job, with keys that cannot collide with those of its other parts. */
export function partOf<Input>(job: Job<Input>, part: string): Job<Input> {
  return {
    ...job,
    recall: (key, schema) => job.recall(`${part}/${key}`, schema),
    remember: (key, value) => job.remember(`${part}/${key}`, value),
    intend: (key, value) => job.intend(`${part}/${key}`, value),
    undoable: (key, undo) => job.undoable(`${part}/${key}`, undo),
  };
}
