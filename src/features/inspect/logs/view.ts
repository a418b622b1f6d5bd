import * as z from 'zod';
import { hint, restated, verbatim } from '../../../toolkit/blocks.ts';
import { defineView } from '../../../toolkit/view.ts';

export const view = defineView(
  z.object({ lines: z.array(z.string()), total: z.int(), offset: z.int(), next_offset: z.int().optional() }),
  {
    blocks({ lines, total, offset, next_offset }) {
      if (lines.length === 0)
        return [
          total === 0 ? restated('no lines found; total 0') : hint(`total ${total}; offset ${offset} is past the end`),
        ];
      const range = `lines ${total - offset - lines.length + 1}-${total - offset} of ${total}`;
      const older = `${range}. For older ones, repeat the call with offset ${next_offset}.`;
      return [verbatim(`${lines.join('\n')}\n`), next_offset === undefined ? restated(range) : hint(older)];
    },
    shrink: (result, room) => ({
      kept:
        room >= result.lines.length
          ? result
          : { ...result, lines: result.lines.slice(-room), next_offset: result.offset + room },
    }),
  },
);
