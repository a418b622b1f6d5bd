import { textOf } from './where.ts';

export type Row = Record<string, unknown>;

/** Rows without the value come last in either direction. */
export function byField(field: string, descending: boolean): (a: Row, b: Row) => number {
  const collator = new Intl.Collator('en', { numeric: true });
  return ({ [field]: a }, { [field]: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    const order = typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(textOf(a), textOf(b));
    return descending ? -order : order;
  };
}
