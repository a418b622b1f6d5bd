import { guestFigures } from '../../cluster/survey/guests.ts';
import { wordsIn } from '../../service/input.ts';
import type { Reply } from '../../service/reply.ts';
import type { Block } from '../../toolkit/blocks.ts';

const GUEST_COLUMNS = new Set(['cluster', 'vmid', 'name', 'node', 'type', 'state', ...Object.keys(guestFigures.shape)]);

/** Keeps the columns that --fields names, in its order. If it names only extra columns of guests, it just adds those. */
export function withChosenColumns(reply: Reply, { kind = 'guests', fields }: Record<string, unknown>): Reply {
  const columns = Array.isArray(fields)
    ? [...new Set(fields.flatMap((field) => wordsIn(String(field).toLowerCase())))].filter(Boolean)
    : [];
  if (!columns.some((column) => kind !== 'guests' || GUEST_COLUMNS.has(column))) return reply;
  const narrowed = (block: Block): Block => {
    if (typeof block === 'string' || block.kind !== 'table') return block;
    const places = columns.map((column) => block.columns.indexOf(column));
    return { ...block, columns, rows: block.rows.map((row) => places.map((place) => row[place] ?? '-')) };
  };
  return { ...reply, blocks: reply.blocks?.map(narrowed) };
}
