import { rounded } from './report.js';

/** By nearest rank, so always one of the samples. */
export function percentile(samples, share) {
  return samples.toSorted((a, b) => a - b)[Math.max(0, Math.ceil(samples.length * share) - 1)];
}

export async function timed(work) {
  const began = performance.now();
  await work();
  return performance.now() - began;
}

/**
 * Runs the trials in turn, round after round, so that a change in the machine's load meets all alike. A first round
 * warms the caches and does not count. A trial gives an object of numbers; for each trial, this gives their medians.
 */
export async function interleaved(rounds, trials) {
  const samples = trials.map(() => []);
  for (let round = 0; round <= rounds; round++) {
    for (let turn = 0; turn < trials.length; turn++) {
      const at = (round + turn) % trials.length;
      const sample = await trials[at]();
      if (round > 0) samples[at].push(sample);
    }
  }
  const medianOf = (taken, key) =>
    percentile(
      taken.map((sample) => sample[key]),
      0.5,
    );
  return samples.map((taken) => Object.fromEntries(Object.keys(taken[0]).map((key) => [key, medianOf(taken, key)])));
}

export function ratio(name, ours, theirs, unit, atMost) {
  return { name, value: ours / theirs, unit: '×', atMost, detail: `${rounded(ours)} and ${rounded(theirs)} ${unit}` };
}
