import { expect, test } from 'vitest';
import { failuresIn, type Plant, range, runSeeds } from './runs/pool.ts';
import type { Verdict } from './runs/sequence.ts';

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
      replace: 'this.setting.state.appendLine(this.#file(), record, true);',
      by: "if (event.method !== 'PUT') this.setting.state.appendLine(this.#file(), record, true);",
    },
  ],
];

test.each(PLANTS)('%s is caught by "%s"', { timeout: 600_000 }, async (_, invariant, plant) => {
  const isCaught = ({ violations, story }: Verdict) =>
    story !== undefined && violations.some((violation) => violation.startsWith(invariant));
  const caught = (await runSeeds(range(1, 200), { plant, until: isCaught })).filter(isCaught);
  expect(failuresIn(caught)).toEqual([expect.stringMatching(/Replay: PVE_SOAK_SEEDS=\d+ npm run soak$/)]);
});
