// @module-tag slow
import { beforeAll, expect, test } from 'vitest';
import { TOOLS } from '../../src/service/catalog.ts';
import { LAST_DEFAULT_SEED } from './runs/estates.ts';
import { FAULT_KINDS } from './runs/faults.ts';
import { GROUP_KINDS } from './runs/groups.ts';
import { describeCounts, failuresIn, range, runSeeds, sumOf } from './runs/pool.ts';
import { RIVAL_MOVES } from './runs/rival.ts';
import type { Verdict } from './runs/seed.ts';
import { ASKING } from './runs/server.ts';

const SEEDS = range(1, LAST_DEFAULT_SEED);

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
  // These tools need more than the API.
  expect(uncalled.sort()).toEqual(['pve_console', 'pve_node_ssh', 'pve_upload']);
  expect(Object.keys(outcomes)).toEqual(
    expect.arrayContaining(['partial', 'running', 'interrupted', 'unreachable', 'conflict', 'outcome_unknown']),
  );
  expect(outcomes.done).toBeGreaterThan((totals.intents ?? 0) / 3);
  expect(outcomes.invalid_input).toBeUndefined();
});

test('calls run at once, are killed and repeated days later, and meet a rival before the yes', () => {
  const { situations, totals } = sumOf(verdicts);
  const kills = [
    'killed before its answer',
    'killed after its answer',
    'days pass',
    'waited for an old job',
    'a node dies',
  ];
  const expected = [...GROUP_KINDS, ...kills, ...RIVAL_MOVES, ...ASKING.map((way) => `asks by ${way}`)];
  expect(expected.filter((kind) => (situations[kind] ?? 0) < 2)).toEqual([]);
  expect(totals.questions).toBeGreaterThan(100);
  expect(totals['dry runs']).toBeGreaterThan(100);
});

test.each([
  ['homelab', 1],
  ['enterprise', 2],
])('the invariants hold in 40 sequences on the %s estate', { timeout: 600_000 }, async (estate, rest) => {
  const found = await runSeeds(
    range(LAST_DEFAULT_SEED + 1, LAST_DEFAULT_SEED + 120).filter((seed) => seed % 3 === rest),
  );
  expect(failuresIn(found)).toEqual([]);
  const { situations, outcomes, totals } = sumOf(found);
  expect(situations[`${estate} estate`]).toBe(40);
  expect(outcomes.done).toBeGreaterThan((totals.intents ?? 0) / 4);
});

test('a seed replays exactly, in another process and another order', async () => {
  const seeds = SEEDS.filter((seed) => seed % 10 === 0);
  const digestsOf = (list: Verdict[]) => list.filter(({ seed }) => seeds.includes(seed)).map(({ digest }) => digest);
  const again = digestsOf(await runSeeds(seeds.toReversed(), { withTrace: true }));
  expect(again).toEqual(digestsOf(verdicts));
  expect(new Set(again).size).toBe(seeds.length);
}, 300_000);
