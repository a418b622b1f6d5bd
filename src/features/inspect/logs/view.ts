import * as z from 'zod';
import { hint, verbatim } from '../../../toolkit/blocks.ts';
import { defineView } from '../../../toolkit/view.ts';

export const view = defineView(
  z.object({ lines: z.array(z.string()), total: z.int(), offset: z.int(), next_offset: z.int().optional() }),
  {
    blocks({ lines, total, offset, next_offset }) {
      if (lines.length === 0) return [hint(`no lines; total ${total}`)];
      const older = next_offset === undefined ? '' : `; for older ones, offset ${next_offset}`;
      const range = `lines ${total - offset - lines.length + 1}-${total - offset} of ${total}`;
      return [verbatim(`${lines.join('\n')}\n`), hint(range + older)];
    },
    shrink: (result, room) => ({
      kept:
        room >= result.lines.length
          ? result
          : { ...result, lines: result.lines.slice(-room), next_offset: result.offset + room },
    }),
  },
);
