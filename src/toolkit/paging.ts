import { type Block, hint, restated } from './blocks.ts';
import type { Shrunk } from './view.ts';

interface Page {
  total?: number;
  offset?: number;
  next_offset?: number;
}

export function pageLine(shown: number, { total = 0, offset = 0, next_offset }: Page): Block {
  if (total === 0) return restated('nothing found; total 0');
  if (shown === 0) return hint(`total ${total}; offset ${offset} is past the end`);
  const count = `total ${total}${shown < total ? `, showing ${offset + 1}-${offset + shown}` : ''}`;
  return next_offset === undefined
    ? restated(count)
    : hint(`${count}. For more, repeat the call with offset ${next_offset}.`);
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
