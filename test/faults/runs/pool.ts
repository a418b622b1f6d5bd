import { type ChildProcess, fork } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { build, type Plugin } from 'esbuild';
import type { Verdict } from './seed.ts';
import { type Counts, noCounts } from './trace.ts';
import type { WorkerRequest } from './worker.ts';

/** Real time, far beyond what a sequence takes on a busy machine. */
const HUNG_MS = 90_000;

/** One edit to the bundled copy of one of the product's files. */
export interface Plant {
  file: string;
  replace: string;
  by: string;
}

interface Options {
  processes?: number;
  withTrace?: boolean;
  plants?: Plant[];
  onVerdict?(verdict: Verdict): void;
  /** No further seed is begun once a verdict satisfies it. */
  until?(verdict: Verdict): boolean;
}

function planting({ file, replace, by }: Plant): Plugin {
  return {
    name: 'plant',
    setup: (bundler) =>
      bundler.onLoad({ filter: new RegExp(`${file}$`) }, ({ path }) => {
        const source = readFileSync(path, 'utf8');
        if (!source.includes(replace)) throw new Error(`${file} no longer holds ${replace}`);
        return { contents: source.replace(replace, by), loader: 'ts' };
      }),
  };
}

/** The code is bundled into one file, so that no import waits for the disk while the virtual clock runs on. */
export async function bundle(entry: string, outfile: string, plants: Plant[] = []) {
  await build({
    entryPoints: [entry],
    outfile,
    bundle: true,
    format: 'esm',
    platform: 'node',
    target: 'node20.19',
    // Otherwise esbuild drops the call that sets up zod, once a module that is loaded late imports it.
    ignoreAnnotations: true,
    plugins: plants.map(planting),
    banner: {
      js: "import { createRequire as __createRequire } from 'node:module'; const require = __createRequire(import.meta.url);",
    },
  });
}

/** Resolves to `undefined` if the worker exits without answering. */
function ask(worker: ChildProcess, order: WorkerRequest) {
  return new Promise<Verdict | undefined>((resolve) => {
    const hung = setTimeout(() => worker.kill('SIGKILL'), HUNG_MS);
    const settle = (verdict?: Verdict) => {
      clearTimeout(hung);
      worker.removeAllListeners('exit').removeAllListeners('message');
      resolve(verdict);
    };
    worker.on('message', settle).on('exit', () => settle());
    worker.send(order);
  });
}

/** Runs each seed's sequence, in processes of their own. */
export async function runSeeds(
  seeds: number[],
  { processes = 1, withTrace = false, plants, onVerdict, until }: Options = {},
) {
  // Use memory where possible, since syncing to a disk would take most of the time.
  const scratch = mkdtempSync(join(existsSync('/dev/shm') ? '/dev/shm' : tmpdir(), 'pve-mcp-faults-'));
  const program = join(scratch, 'worker.mjs');
  const waiting = seeds.toReversed();
  const verdicts: Verdict[] = [];
  const work = async () => {
    const worker = fork(program, {
      execArgv: ['--min-semi-space-size=64', '--max-semi-space-size=64', '--single-threaded-gc'],
    });
    for (let seed = waiting.pop(); seed !== undefined; seed = waiting.pop()) {
      const verdict = await ask(worker, { seed, scratch, withTrace });
      const violations = ['every call ends: the process crashed or hung, which ended the run'];
      verdicts.push(verdict ?? { seed, violations, digest: '', counts: noCounts() });
      if (verdict) onVerdict?.(verdict);
      if (!verdict || until?.(verdict)) waiting.length = 0;
    }
    if (worker.connected) worker.disconnect();
  };
  try {
    await bundle(join(import.meta.dirname, 'worker.ts'), program, plants);
    await Promise.all(Array.from({ length: processes }, work));
  } finally {
    // A worker that has not ended yet can still write there.
    rmSync(scratch, { recursive: true, force: true, maxRetries: 5 });
  }
  return verdicts.sort((a, b) => a.seed - b.seed);
}

export function range(first: number, last: number) {
  return Array.from({ length: last - first + 1 }, (_, index) => first + index);
}

export function sumOf(verdicts: Verdict[]) {
  const sum = noCounts();
  for (const { counts } of verdicts)
    for (const group of Object.keys(sum) as (keyof Counts)[])
      for (const [what, count] of Object.entries(counts[group])) sum[group][what] = (sum[group][what] ?? 0) + count;
  return sum;
}

export function describeCounts(counts: Counts) {
  const list = (tally: Record<string, number>) =>
    Object.entries(tally)
      .sort(([, a], [, b]) => b - a)
      .map(([what, count]) => `${what} ${count}`);
  return Object.entries(counts)
    .map(([group, tally]) => `${group}: ${list(tally).join(', ')}`)
    .join('\n');
}

export function failuresIn(verdicts: Verdict[]) {
  return verdicts.flatMap(({ seed, violations }) =>
    violations.length > 0 ? `${violations.join('; ')}. Replay: PVE_SOAK_SEEDS=${seed} npm run soak` : [],
  );
}
