import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Claims } from '../../src/core/claims.ts';
import { StateFolder } from '../../src/core/state-folder.ts';
import { scratchFolder } from '../support/lab.ts';

test('a claim has one live holder through any takes, releases and deaths', () => {
  const moves = fc.array(fc.tuple(fc.constantFrom('take', 'release', 'die'), fc.nat(2)), { maxLength: 25 });
  fc.assert(
    fc.property(moves, (sequence) => {
      const alive = ['a', 'b', 'c'];
      const claims = new Claims(new StateFolder(scratchFolder()), (holder) => alive.includes(holder));
      let holder: string | undefined;
      for (const [move, index] of sequence) {
        const who = alive[index] ?? '';
        if (move === 'take') {
          holder ??= who;
          expect(claims.take('key', who)).toBe(holder);
        } else {
          if (move === 'release') claims.release('key', who);
          else alive[index] = `${who}+`;
          if (holder === who) holder = undefined;
        }
        expect(claims.holder('key')).toBe(holder);
      }
    }),
    { numRuns: 40 },
  );
});

test('a successor who is overtaken by a release does not share the claim', () => {
  const state = new StateFolder(scratchFolder());
  const plain = new Claims(state, (holder) => holder !== 'first');
  plain.take('key', 'first');
  const slow = new Claims(state, (holder) => {
    if (holder !== 'first') return true;
    plain.release('key', 'first');
    plain.take('key', 'quick');
    return false;
  });
  expect(slow.take('key', 'slow')).toBe('quick');
});
