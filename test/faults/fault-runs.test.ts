import { beforeAll, expect, test } from 'vitest';
import { TOOLS } from '../../src/tools/catalog.ts';
import { FAULT_KINDS } from './runs/mischief.ts';
import { describeCounts, failuresIn, range, runSeeds, sumOf } from './runs/pool.ts';
import type { Verdict } from './runs/sequence.ts';

const SEEDS = range(1, 200);

let verdicts: Verdict[];

beforeAll(async () => {
  verdicts = await runSeeds(SEEDS);
}, 900_000);

test('the invariants hold in 200 sequences', () => {
  console.log(describeCounts(sumOf(verdicts)));
  expect(failuresIn(verdicts)).toEqual([]);
  expect(verdicts).toHaveLength(200);
});

test('every kind of fault fires, every changing tool is called, and calls both succeed and fail', () => {
  const { faults, calls, outcomes, totals } = sumOf(verdicts);
  expect(FAULT_KINDS.filter((kind) => (faults[kind] ?? 0) < 10)).toEqual([]);
  const uncalled = TOOLS.filter(({ name, operation }) => operation && !calls[name]).map(({ name }) => name);
  // These two do not go through the API alone.
  expect(uncalled.sort()).toEqual(['pve_console', 'pve_node_ssh']);
  expect(Object.keys(outcomes)).toEqual(
    expect.arrayContaining(['partial', 'running', 'interrupted', 'unreachable', 'conflict', 'outcome_unknown']),
  );
  expect(outcomes.done).toBeGreaterThan((totals.intents ?? 0) / 2);
  expect(outcomes.invalid_input).toBeUndefined();
});

test('a seed replays exactly, in another process and another order', async () => {
  const seeds = SEEDS.filter((seed) => seed % 10 === 0);
  const digestsOf = (list: Verdict[]) => list.filter(({ seed }) => seeds.includes(seed)).map(({ digest }) => digest);
  const again = digestsOf(await runSeeds(seeds.toReversed(), { withStory: true }));
  expect(again).toEqual(digestsOf(verdicts));
  expect(new Set(again).size).toBe(seeds.length);
}, 300_000);
