import { shown } from './format.ts';
import type { Row } from './reading.ts';

const collator = new Intl.Collator('en', { numeric: true });

/** Templates get their own state, since a filter for stopped guests should not include them. */
export function stateOf({ template, state }: Row): string | undefined {
  return template === true ? 'template' : typeof state === 'string' ? state : undefined;
}

function cellOf(row: Row, field: string): unknown {
  return field === 'state' ? stateOf(row) : row[field];
}

/** Rows without the value come last in either direction. `-mem` is the largest first. */
export function sorted(rows: readonly Row[], sort: string): readonly Row[] {
  if (!sort) return rows;
  const field = sort.replace(/^[-+]/, '');
  const direction = sort.startsWith('-') ? -1 : 1;
  const text = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));
  return rows.toSorted((first, second) => {
    const [a, b] = [cellOf(first, field), cellOf(second, field)];
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    return direction * (typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(text(a), text(b)));
  });
}

/** Every word must occur in a row's id or text, `field:word` in that field, and `!word` nowhere. */
export function filtered(rows: readonly Row[], filter: string): readonly Row[] {
  const terms = filter.toLowerCase().match(/\S+/g) ?? [];
  return terms.reduce((left, term) => {
    const wanted = !term.startsWith('!');
    const whole = wanted ? term : term.slice(1);
    const [, key = '', rest = ''] = /^(\w+):(.*)$/.exec(whole) ?? [];
    const field = key === 'tag' ? 'tags' : key === 'id' ? 'vmid' : key;
    // Addresses and volume ids hold colons too.
    const isField = rows.some((row) => Object.hasOwn(row, field));
    const word = isField ? rest : whole;
    if (!word) return left;
    const holds = (row: Row, name: string): boolean => {
      const value = cellOf(row, name);
      if (value === undefined) return false;
      const isText = typeof value === 'string' || Array.isArray(value) || name === 'vmid';
      return (isText || isField) && shown(name, value).toLowerCase().includes(word);
    };
    return left.filter((row) => wanted === (isField ? [field] : Object.keys(row)).some((name) => holds(row, name)));
  }, rows);
}
