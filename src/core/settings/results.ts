import type { Source } from './source.ts';
import { oneOf } from './values.ts';

/** `text` is for hosts that would give the model only the JSON, if there were any. */
const RESULT_FORMS = ['both', 'text'] as const;

export type ResultForm = (typeof RESULT_FORMS)[number];

export function readResultForm(source: Source): ResultForm | undefined {
  return source.read('results', oneOf(RESULT_FORMS));
}
