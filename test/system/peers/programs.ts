import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';

/** For `vi.waitFor`, on a loaded machine. */
export const LONG_TIMEOUT = { timeout: 120_000 };

export function installed(path: string, remedy: string) {
  if (!existsSync(path)) throw new Error(`${path} is missing. Run: ${remedy}`);
  return path;
}

/** Runs a program with no environment but `env`, so that it meets no proxy and no real cluster's settings. */
export async function run(program: string, args: string[], env: Record<string, string | undefined> = {}) {
  const child = spawn(program, args, { env, stdio: ['ignore', 'pipe', 'pipe'] });
  onTestFinished(() => void child.kill());
  const [stdout, stderr] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  return { code: child.exitCode, stdout, stderr, output: stdout + stderr };
}
