import { Failure } from '../../core/errors.ts';
import { didYouMean, quote } from '../../core/text.ts';
import { formatTime } from '../../core/units.ts';
import type { Context } from '../context.ts';
import type { Inventory, ListedGuest } from '../inventory.ts';
import { type Condition, holds, textOf } from './where.ts';
import { checkUnit, whyNoRow } from './where-checks.ts';

export type Row = Record<string, unknown>;

export interface ListQuery {
  select?: string;
  node?: string;
  storage?: string;
  /** Applied to the rows afterwards. A kind may use it to fetch less. */
  where?: readonly Condition[];
}

/** The part of the cluster that a list is about. */
export interface Scope extends ListQuery {
  inventory: Inventory;
  /** Those on `node` that `select` holds for. */
  guests: ListedGuest[];
}

/** Tells whether a row about this guest is wanted. Without a selector all are, those of no guest too. */
export function selectedBy({ select, guests }: Scope): (vmid: number | undefined) => boolean {
  const vmids = new Set<number | undefined>(guests.map(({ vmid }) => vmid));
  return (vmid) => !select || vmids.has(vmid);
}

/** `age` is in seconds. */
export type Dated = { time?: string; age?: number };

export function dated({ clock }: Context, epochSeconds: number | undefined): Dated {
  if (!epochSeconds) return {};
  return { time: formatTime(epochSeconds * 1000), age: Math.max(0, Math.floor(clock.now() / 1000) - epochSeconds) };
}

/** All the rows of one kind of list. */
export interface Listing {
  columns: readonly string[];
  rows: Row[];
  /** Fills in fields that cost a request for each row. */
  addFields?: (rows: Row[], fields: readonly string[]) => Promise<void>;
  /** Columns that cost a request for each row. They are filled in only for the rows that need them. */
  costly?: { columns: readonly string[]; fill(rows: readonly Row[]): Promise<void> };
  /** Whether a cell is empty because it could not be read. */
  isUnread?(row: Row, column: string): boolean;
}

/** Flags that rows, and Proxmox's configs, leave out when they are off. */
const OFF_WHEN_ABSENT = new Set(['template', 'protected', 'shared', 'vlan_aware', 'onboot', 'protection']);

export interface PageQuery {
  fields?: readonly string[];
  where?: readonly Condition[];
  sort?: string;
  limit: number;
  offset: number;
}

/** Rows without the value come last in either direction. */
export function byField(field: string, descending: boolean): (a: Row, b: Row) => number {
  const collator = new Intl.Collator('en', { numeric: true });
  return ({ [field]: a }, { [field]: b }) => {
    if (a === undefined || b === undefined) return Number(a === undefined) - Number(b === undefined);
    const order = typeof a === 'number' && typeof b === 'number' ? a - b : collator.compare(textOf(a), textOf(b));
    return descending ? -order : order;
  };
}

export async function pageOf(
  context: Pick<Context, 'warn'>,
  listing: Listing,
  { fields = [], where = [], sort, limit, offset }: PageQuery,
): Promise<{ items: Row[]; total: number }> {
  const extra = fields.filter((field) => !listing.columns.includes(field));
  if (extra.length > 0 && !listing.addFields) {
    throw new Failure(
      'invalid_input',
      `this kind of list has only the fields ${listing.columns.join(', ')}. Omit fields.`,
    );
  }
  const known = [...listing.columns, ...extra];
  const check = (verb: string, field: string): string => {
    if (known.includes(field)) return field;
    throw new Failure(
      'invalid_input',
      `cannot ${verb} by ${quote(field)}; the fields are ${known.join(', ')}.${didYouMean(field, known)}`,
    );
  };
  const order = sort ? check('sort', sort.replace(/^[-+]/, '')) : undefined;
  const deciding = [order, ...where.map(({ column }) => check('filter', column))];
  for (const condition of where) checkUnit(condition, known);
  const extraDecides = extra.some((field) => deciding.includes(field));
  if (extraDecides) await listing.addFields?.(listing.rows, extra);
  const cellOf = (row: Row, { column }: Condition): unknown =>
    row[column] ?? (OFF_WHEN_ABSENT.has(column) && !listing.isUnread?.(row, column) ? false : undefined);
  const { costly } = listing;
  if (costly?.columns.some((column) => deciding.includes(column))) {
    const plain = where.filter(({ column }) => !costly.columns.includes(column));
    await costly.fill(
      listing.rows.filter((row) => plain.every((condition) => holds(condition, cellOf(row, condition)))),
    );
  }
  const rows = listing.rows.filter((row) => where.every((condition) => holds(condition, cellOf(row, condition))));
  for (const condition of where) {
    const why = whyNoRow(
      condition,
      listing.rows.map((row) => cellOf(row, condition)),
    );
    if (why) context.warn(why);
  }
  if (order) rows.sort(byField(order, sort?.startsWith('-') ?? false));
  const items = rows.slice(offset, offset + limit);
  if (extra.length > 0 && !extraDecides) await listing.addFields?.(items, extra);
  await costly?.fill(items);
  return { items, total: rows.length };
}
