import * as z from 'zod';
import { clip } from '../core/text.ts';
import { manyResult } from '../ops/each-guest.ts';
import type { Result } from '../ops/operation.ts';
import { guestLine } from './format.ts';

/** How a tool's finished result is shown. */
export interface View {
  fields: z.ZodObject;
  text(result: Result): string;
  /** A smaller result, and a note on how to get the rest. `room` runs from 0 to the size limit; more never gives less. */
  shrink?(result: Result, room: number): Shrunk<Result>;
}

export interface Shrunk<Fields> {
  kept: Fields;
  note?: string;
}

interface TypedView<Fields> {
  text(fields: Fields & Result): string;
  shrink?(fields: Fields & Result, room: number): Shrunk<Fields>;
}

export function defineView<Schema extends z.ZodObject>(fields: Schema, view: TypedView<z.output<Schema>>): View {
  // A result can come from a job's record on disk.
  const typed = (result: Result): z.output<Schema> & Result => ({ ...result, ...fields.parse(result) });
  const shrink = (result: Result, room: number): Shrunk<Result> => {
    const { kept, note } = view.shrink?.(typed(result), room) ?? {};
    return { kept: { ...result, ...kept }, note };
  };
  return { fields, text: (result) => view.text(typed(result)), shrink: view.shrink && shrink };
}

/** Extends the view of one guest's result to the result of a selector. */
export function manyView(single: View): View {
  const several = defineView(manyResult, {
    text({ counts, results }) {
      const tally = Object.entries(counts).flatMap(([status, count]) => (count > 0 ? `${count} ${status}` : []));
      const lines = results.map((result) => {
        if (result.status === 'done') return single.text({ ...result, status: 'done' });
        return `${result.status}: ${guestLine(result)}${result.error ? `: ${result.error}` : ''}`;
      });
      return [tally.join(', '), ...lines].join('\n');
    },
    shrink({ counts, results, change }, room) {
      const notes = new Set<string | undefined>();
      const shown = results.slice(0, room).map((result) => {
        if (result.status !== 'done')
          return { ...result, error: result.error && clip(result.error, Math.max(200, room)) };
        const { kept, note } = single.shrink?.({ ...result, status: 'done', change }, room) ?? {};
        notes.add(note);
        return { ...result, ...kept, status: result.status, change: undefined };
      });
      if (shown.length < results.length) {
        notes.add(
          `only ${shown.length} of ${results.length} results fit, failures first.${change ? ` pve_logs with handle ${change} has the rest.` : ''}`,
        );
      }
      return { kept: { counts, results: shown }, note: [...notes].filter(Boolean).join(' ') || undefined };
    },
  });
  const viewOf = (result: Result): View => ('results' in result ? several : single);
  return {
    fields: z.object({ ...single.fields.shape, ...manyResult.shape }),
    text: (result) => viewOf(result).text(result),
    shrink: (result, room) => viewOf(result).shrink?.(result, room) ?? { kept: result },
  };
}
