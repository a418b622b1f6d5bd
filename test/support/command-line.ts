import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { devNull } from 'node:os';
import { buffer, text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import type { SimOptions } from '../../src/sim/index.ts';
import { BINARY } from './binary.ts';
import { checkedSimulator, type Env, envFor, scratchFolder, withShortTasks } from './lab.ts';

export function startCommand(words: string[], env: Env = {}) {
  // --demo keeps its cluster under the home, and ends it when that folder is removed.
  const home = env.HOME ?? (words.includes('--demo') ? scratchFolder() : undefined);
  const own = { PVE_CONFIG: devNull, HOME: home, LOCALAPPDATA: home };
  const child = spawn(process.execPath, [BINARY, ...words], { env: { ...own, ...env } });
  onTestFinished(() => void child.kill('SIGKILL'));
  child.stdin.on('error', () => {});
  return child;
}

export async function outcomeOf(child: ReturnType<typeof startCommand>, input: string | Buffer = '') {
  child.stdin.end(input);
  const [bytes, stderr] = await Promise.all([buffer(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code: child.exitCode, stdout: bytes.toString(), stderr, bytes };
}

/** A simulator with short tasks, and the built command pointed at it. A line is split at its spaces. */
export async function startShellLab(options?: SimOptions) {
  const sim = withShortTasks(await checkedSimulator(options));
  const env = envFor(sim, scratchFolder());
  const start = (line: string | string[], more: Env = {}) =>
    startCommand(typeof line === 'string' ? line.split(' ') : line, { ...env, ...more });
  return {
    sim,
    env,
    start,
    run: (line: string | string[], { input, ...more }: { input?: string | Buffer; env?: Env } = {}) =>
      outcomeOf(start(line, more.env), input),
    writes: () => sim.requests.filter(({ method }) => method !== 'GET'),
  };
}
