import { beforeAll, expect, test } from 'vitest';
import { TOOLS } from '../../src/tools/catalog.ts';
import { FAULT_KINDS } from './runs/mischief.ts';
import { describeCounts, failuresIn, type Plant, range, runSeeds, sumOf } from './runs/pool.ts';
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

const PLANTS: [bug: string, invariant: string, plant: Plant][] = [
  [
    'a blind retry',
    'no write takes effect twice',
    {
      file: 'pve/client.ts',
      replace: "error.delivery === 'unknown' && repeatable",
      by: "error.delivery === 'unknown'",
    },
  ],
  [
    'a power state that is not checked',
    'done is true of the cluster',
    { file: 'ops/power.ts', replace: 'await until(job, look, { forMs })', by: '{ ...guest, state: goal }' },
  ],
  [
    'an error without its change',
    'an error never hides a change',
    { file: 'jobs/run.ts', replace: 'message + this.#whatChanged()', by: 'message' },
  ],
  [
    'a selector that matches all',
    "no one else's guest is harmed",
    { file: 'ops/find-guest.ts', replace: 'all.filter((guest) => selects(selector, guest));', by: 'all;' },
  ],
  [
    'a request without a time limit',
    'every call ends',
    { file: 'pve/transport.ts', replace: 'signal: expired,', by: '' },
  ],
  [
    'a journal that misses PUT',
    'every write is in the journal',
    {
      file: 'guard/journal.ts',
      replace: 'this.setting.state.appendLine(this.#file, record, true);',
      by: "if (event.method !== 'PUT') this.setting.state.appendLine(this.#file, record, true);",
    },
  ],
];

test.each(PLANTS)('%s is caught by "%s"', { timeout: 600_000 }, async (_, invariant, plant) => {
  const isCaught = ({ violations, story }: Verdict) =>
    story !== undefined && violations.some((violation) => violation.startsWith(invariant));
  const caught = (await runSeeds(SEEDS, { plant, until: isCaught })).filter(isCaught);
  expect(failuresIn(caught)).toEqual([expect.stringMatching(/Replay: PVE_SOAK_SEEDS=\d+ npm run soak$/)]);
});
