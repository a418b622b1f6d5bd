import fc from 'fast-check';
import { expect, test } from 'vitest';
import { holds, parseWhere } from '../../src/cluster/survey/where.ts';
import { Failure } from '../../src/core/errors.ts';
import { formatTime, parseDuration, parseTime } from '../../src/core/units.ts';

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

test('times and durations are read back', () => {
  fc.assert(fc.property(fc.nat(2 ** 32), (seconds) => parseTime(formatTime(seconds * 1000)) === seconds));
  expect(['2026-06-01T02:00+02:00', '2026-13-01', '7'].map(parseTime)).toEqual([
    Date.UTC(2026, 5, 1) / 1000,
    undefined,
    undefined,
  ]);
  expect(['1.5h', '2w', '1M', '30'].map(parseDuration)).toEqual([5400, 1_209_600, undefined, undefined]);
});
