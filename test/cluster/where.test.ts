import fc from 'fast-check';
import { expect, test } from 'vitest';
import { holds, parseWhere } from '../../src/cluster/survey/where.ts';
import { Failure } from '../../src/core/errors.ts';

const passes = (where: string, cell: unknown) => parseWhere(where).every((condition) => holds(condition, cell));

test('comparisons agree with arithmetic, and an unknown value passes only !=', () => {
  fc.assert(
    fc.property(fc.nat(5), fc.nat(5), fc.constantFrom('', ' '), (cell, limit, gap) => {
      const verdicts = (value: unknown) =>
        ['<', '<=', '=', '!=', '>=', '>'].map((sign) => passes(`age${gap}${sign}${gap}${limit}h`, value));
      expect(verdicts(cell * 3600)).toEqual([
        cell < limit,
        cell <= limit,
        cell === limit,
        cell !== limit,
        cell >= limit,
        cell > limit,
      ]);
      expect(verdicts(undefined)).toEqual([false, false, false, true, false, false]);
    }),
  );
});

test('any text is understood or explained', () => {
  const unit = fc.constantFrom('age', 'time', 'x', '<', '>', '=', '!', ':', ',', ' ', '7', 'd', 'G', '*', '\n');
  fc.assert(
    fc.property(fc.string({ unit }), (text) => {
      try {
        return typeof passes(text, 7) === 'boolean';
      } catch (error) {
        return error instanceof Failure && error.code === 'invalid_input';
      }
    }),
  );
});
