import * as z from 'zod';
import { type Child, fill, h } from '../common/dom.ts';
import { count, joined, moment, titleOf } from '../common/format.ts';
import { failure, loading, mutedText, warningList } from '../common/parts.ts';
import { type Read, type Reading, type Row, row } from '../common/reading.ts';
import { table } from '../common/table.ts';
import { nodeCards, nodeRow, storageGauges, storageRow } from './nodes-and-storage.ts';
import { openerOf, type Page, type PageContext } from './page.ts';

/** The number of rows to request in one call. The server sends fewer if they do not fit. */
const ROWS_A_CALL = 20_000;
/** Extra `fields` cost Proxmox a request for each row. */
const MOST_ROWS_WITH_FIELDS = 400;

const page = z.object({ items: z.array(row), total: z.number(), next_offset: z.number().optional() });

export interface Listed {
  items: Row[];
  total: number;
  warnings: string[];
  time?: number;
}

function kindOf({ kind }: Row): string {
  return (typeof kind === 'string' && kind.trim().toLowerCase()) || 'guests';
}

/** Every row that `args` select. With extra `fields`, only the first few hundred. */
export async function readAll(read: Read, args: Row): Promise<Listed> {
  const listed: Listed = { items: [], total: 0, warnings: [] };
  const hasFields = Array.isArray(args.fields) ? args.fields.length > 0 : Boolean(args.fields);
  // The table sorts for itself, and an order by load would shift between pages.
  const query = hasFields
    ? { ...args, limit: MOST_ROWS_WITH_FIELDS }
    : { ...args, sort: undefined, limit: ROWS_A_CALL };
  for (let offset: number | undefined = 0; offset !== undefined; ) {
    const { result, warnings, time } = await read({ tool: 'pve_list', args: { ...query, offset } });
    const { items, total, next_offset } = page.parse(result);
    listed.items = listed.items.concat(items);
    listed.total = total;
    listed.time ??= time;
    listed.warnings = [...new Set([...listed.warnings, ...withoutPagingAdvice(warnings)])];
    offset = hasFields ? undefined : next_offset;
  }
  return listed;
}

/** Advice on paging is meant for the model. The table shows its own row count. */
function withoutPagingAdvice(warnings: readonly string[]): string[] {
  return warnings.filter((warning) => !/^only \d+ rows fit\./.test(warning));
}

export function listing({ items, total, warnings, time }: Listed, args: Row, context: PageContext): Child {
  const kind = kindOf(args);
  const name = kind.replace('_', ' ');
  const part = `Only ${count(items.length)} of ${count(total)} ${name} are here. Sorting and filtering cover those alone.`;
  const notices = warningList(items.length < total ? [...warnings, part] : warnings);
  if (items.length === 0)
    return [notices, total === 0 && h('div', { class: 'card empty' }, mutedText(`No ${name} seen.`))];
  const opener = (item: Row): (() => void) | undefined =>
    'vmid' in item || kind === 'nodes' ? openerOf(item, args, context) : undefined;
  const sort = typeof args.sort === 'string' ? args.sort.trim() : undefined;
  // A host shows an old call again when its conversation is reopened.
  const isNewer = time !== undefined && time - (context.time ?? time) > 60_000;
  return [
    notices,
    kind === 'nodes' && nodeCards(z.array(nodeRow).parse(items), opener),
    kind === 'storages' && storageGauges(z.array(storageRow).parse(items)),
    table({ name, rows: items, chosen: context.table, sort, opener }),
    isNewer && mutedText(`These rows were read later: ${moment(time)}.`),
  ];
}

/** The model got only one page, so this reads all rows. If that fails, the model's page is shown. */
export function listPage({ args, result, warnings }: Reading, context: PageContext): Page {
  const given = { ...page.parse(result), warnings: withoutPagingAdvice(warnings) };
  const body = h('div', { class: 'stack' });
  const complete = (): void => {
    if (given.items.length >= given.total || !context.read) return void fill(body, listing(given, args, context));
    fill(body, warningList(given.warnings), loading(`all ${count(given.total)} rows`));
    readAll(context.read, args)
      .then((all) => fill(body, listing(all, args, context)))
      .catch((error: unknown) => fill(body, failure(error, complete), listing(given, args, context)));
  };
  complete();
  const filters = ['cluster', 'node', 'storage', 'select', 'where'].map((key) => {
    const value = args[key];
    return (typeof value === 'string' || typeof value === 'number') && value !== '' && `${key} ${value}`;
  });
  return { title: titleOf(kindOf(args)), subtitle: joined(...filters), body };
}
