import { type Block, hint } from './blocks.ts';
import type { Shrunk } from './view.ts';

interface Page {
  total?: number;
  offset?: number;
  next_offset?: number;
}

export function pageLine(shown: number, { total = 0, offset = 0, next_offset }: Page): Block {
  if (shown === 0) return hint(total === 0 ? 'total 0' : `total ${total}; offset ${offset} is past the end`);
  const range = shown < total ? `, showing ${offset + 1}-${offset + shown}` : '';
  return hint(`total ${total}${range}${next_offset === undefined ? '' : `; next offset ${next_offset}`}`);
}

/** Keeps the first `room` rows under `key`, and sets `next_offset` to the row after them. */
export function shrinkPage<Fields extends Page>(
  result: Fields,
  key: keyof Fields,
  rows: readonly unknown[],
  room: number,
): Shrunk<Fields> {
  if (room >= rows.length) return { kept: result };
  const next_offset = (result.offset ?? 0) + room;
  return {
    kept: { ...result, [key]: rows.slice(0, room), next_offset },
    note: `only ${room} rows fit. Go on with offset ${next_offset}, or ask for less.`,
  };
}
