import { Failure } from '../core/errors.ts';
import { didYouMean, quote } from '../core/text.ts';

export type Row = Record<string, unknown>;

export interface ListQuery {
  select?: string;
  node?: string;
}

/** All the rows of one kind of list. */
export interface Listing {
  columns: readonly string[];
  rows: Row[];
  /** Fills in fields that cost a request for each row. */
  addFields?(rows: Row[], fields: readonly string[]): Promise<void>;
}

export interface PageQuery {
  fields?: readonly string[];
  sort?: string;
  limit: number;
  offset: number;
}

/** Rows without the value come last in either direction. */
function byField(field: string, descending: boolean): (a: Row, b: Row) => number {
  const collator = new Intl.Collator('en', { numeric: true });
  return ({ [field]: a }, { [field]: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    const order =
      typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(JSON.stringify(a), JSON.stringify(b));
    return descending ? -order : order;
  };
}

export async function pageOf(listing: Listing, { fields = [], sort, limit, offset }: PageQuery): Promise<Row[]> {
  const extra = fields.filter((field) => !listing.columns.includes(field));
  if (extra.length > 0 && !listing.addFields) {
    throw new Failure(
      'invalid_input',
      `this kind of list has only the fields ${listing.columns.join(', ')}. Omit fields.`,
    );
  }
  const field = sort?.replace(/^[-+]/, '');
  const sortable = [...listing.columns, ...extra];
  if (field !== undefined && !sortable.includes(field)) {
    throw new Failure(
      'invalid_input',
      `cannot sort by ${quote(field)}; the fields are ${sortable.join(', ')}.${didYouMean(field, sortable)}`,
    );
  }
  const sortsByExtra = field !== undefined && extra.includes(field);
  if (sortsByExtra) await listing.addFields?.(listing.rows, extra);
  const sorted =
    field === undefined ? listing.rows : listing.rows.toSorted(byField(field, sort?.startsWith('-') ?? false));
  const page = sorted.slice(offset, offset + limit);
  if (extra.length > 0 && !sortsByExtra) await listing.addFields?.(page, extra);
  return page;
}
