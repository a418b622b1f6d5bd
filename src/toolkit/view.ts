import type * as z from 'zod';
import type { Result } from '../jobs/operation.ts';
import type { Block } from './blocks.ts';

/** The limit for the text, and separately for the structured result as JSON. */
export const MAX_CHARACTERS = 20_000;

/** How a tool's finished result is shown. */
export interface View {
  fields: z.ZodObject;
  /** Fields, at any depth, that must be exact, and so are neither cleaned nor redacted, also in the job's record. */
  verbatim?: readonly string[];
  blocks(result: Result): Block[];
  /**
   * Returns a smaller result and a note on how to get the rest.
   * A larger `room`, up to `MAX_CHARACTERS`, never keeps less.
   */
  shrink?(result: Result, room: number): Shrunk<Result>;
}

export interface Shrunk<Fields> {
  kept: Fields;
  note?: string;
}

interface TypedView<Fields> {
  verbatim?: readonly string[];
  blocks(fields: Fields & Result): Block[];
  shrink?(fields: Fields & Result, room: number): Shrunk<Fields>;
}

export function defineView<Schema extends z.ZodObject>(fields: Schema, view: TypedView<z.output<Schema>>): View {
  // The result is parsed because it can come from a job's record on disk.
  const typed = (result: Result): z.output<Schema> & Result => ({ ...result, ...fields.parse(result) });
  const shrink = (result: Result, room: number): Shrunk<Result> => {
    const { kept, note } = view.shrink?.(typed(result), room) ?? {};
    return { kept: { ...result, ...kept }, note };
  };
  return {
    fields,
    verbatim: view.verbatim,
    blocks: (result) => view.blocks(typed(result)),
    shrink: view.shrink && shrink,
  };
}
