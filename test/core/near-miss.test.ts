import fc from 'fast-check';
import { expect, test } from 'vitest';
import { isNearMiss } from '../../src/core/near-miss.ts';

test.each([
  ['prdo', 'prod'],
  ['prd', 'prod'],
  ['prods', 'prod'],
  ['pr0d', 'prod'],
  ['dve', 'dev'],
  ['critcal', 'critical'],
  ['PROD', 'prod'],
  ['db_a', 'db-a'],
  ['dba', 'db-a'],
  ['bd-a', 'db-a'],
  ['wb-a', 'web-a'],
  ['web-01', 'web-1'],
  ['db_*', 'db-a'],
  ['wbe-*', 'web-a'],
])('%s is a near miss for %s', (typed, name) => expect(isNearMiss(typed, name)).toBe(true));

test.each([
  ['web-c', 'web-a'],
  ['webc', 'weba'],
  ['web-1', 'web-a'],
  ['web-a2', 'web-a'],
  ['web', 'web-a'],
  ['prod2', 'prod'],
  ['node-12', 'node-21'],
  ['dc-a', 'db-a'],
  ['dev', 'dmz'],
  ['unmanaged', 'managed'],
  ['prod*', 'proxy'],
  ['web-c*', 'web-a'],
  ['1-23', '12-3'],
])('%s is not one for %s', (typed, name) => expect(isNearMiss(typed, name)).toBe(false));

test('names that differ only in their number are never near misses', () => {
  const numbers = fc.uniqueArray(fc.nat(2000), { minLength: 2, maxLength: 2 });
  fc.assert(
    fc.property(
      fc.stringMatching(/^[a-z]{1,8}-?$/),
      numbers,
      (stem, [a, b]) => !isNearMiss(`${stem}${a}`, `${stem}${b}`),
    ),
  );
});
