import { availableParallelism } from 'node:os';
import { expect, test } from 'vitest';
import { describeCounts, failuresIn, range, runSeeds, sumOf } from './runs/pool.ts';

const { PVE_SOAK_SEEDS = '1-10000', PVE_SOAK_PROCESSES = String(availableParallelism()) } = process.env;

test(`the invariants hold for the seeds ${PVE_SOAK_SEEDS}`, async () => {
  expect(PVE_SOAK_SEEDS, 'PVE_SOAK_SEEDS is a seed or a range, such as 1-500').toMatch(/^\d+(-\d+)?$/);
  expect(PVE_SOAK_PROCESSES, 'PVE_SOAK_PROCESSES is a number from 1').toMatch(/^[1-9]\d*$/);
  const [first = 1, last = first] = PVE_SOAK_SEEDS.split('-').map(Number);
  const seeds = range(first, last);
  expect(seeds, 'PVE_SOAK_SEEDS gives the lower seed first').not.toEqual([]);
  const isReplay = seeds.length === 1;

  let finished = 0;
  const verdicts = await runSeeds(seeds, {
    processes: Math.min(seeds.length, Number(PVE_SOAK_PROCESSES)),
    withTrace: isReplay,
    onVerdict(verdict) {
      if (isReplay) console.log(verdict.trace);
      for (const failure of failuresIn([verdict])) console.log(failure);
      if (++finished % 500 === 0) console.log(`${finished} of ${seeds.length} sequences`);
    },
  });
  console.log(describeCounts(sumOf(verdicts)));
  expect(failuresIn(verdicts)).toEqual([]);
});
