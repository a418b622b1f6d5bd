// @module-tag slow
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { shellWord } from '../../src/core/text.ts';
import { bundle } from '../faults/runs/pool.ts';
import { BINARY } from '../support/binary.ts';
import { startShellLab } from '../support/command-line.ts';
import { type Env, scratchFolder } from '../support/lab.ts';

// The terminal comes from util-linux's `script`. The BSD one takes other options.
const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

async function answerAtTerminal(words: string[], answer: string, env: Env = {}) {
  const line = [process.execPath, ...words].map(shellWord).join(' ');
  const child = spawn('script', ['-qec', line, '/dev/null'], {
    env: { ...env, PATH: process.env.PATH, NO_COLOR: '1' },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let screen = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    const wasAsked = screen.includes('[y/N]');
    screen += text;
    if (!wasAsked && screen.includes('[y/N]')) child.stdin.write(`${answer}\n`);
  });
  await once(child, 'close');
  return { screen, exitCode: child.exitCode };
}

test.runIf(hasScript).each([
  ['auto', 'n', 4],
  ['repeat', 'n', 4],
  ['repeat', 'y', 0],
])('under PVE_CONFIRM=%s a terminal gets the plan without hints, and %s exits with %i', async (mode, answer, code) => {
  const { sim, env } = await startShellLab();
  const { screen, exitCode } = await answerAtTerminal([BINARY, 'destroy', 'web-a', '--stop'], answer, {
    ...env,
    PVE_CONFIRM: mode,
  });
  expect(screen).toMatch(/You are about to.*\n- .*delete web-a \(120\).*Go ahead\?/s);
  expect(screen).not.toMatch(/needs_confirmation|Show this plan|repeat the (call|command)/);
  expect(screen).toContain(code === 0 ? 'done: web-a (120)' : 'denied: not confirmed, so nothing was changed.');
  expect([exitCode, sim.guests.has(120)]).toEqual([code, code !== 0]);
});

test.runIf(hasScript).each([
  ['y', 'elm'],
  ['', 'ash'],
])(
  'a person at a terminal answers a recovery with %j, and the guest is on %s',
  { tags: 'slow', timeout: 60_000 },
  async (answer, node) => {
    const program = join(scratchFolder(), 'recover.mjs');
    await bundle(join(import.meta.dirname, '../support/recover-at-terminal.ts'), program);
    const { screen } = await answerAtTerminal([program, scratchFolder()], answer);
    expect(screen).toMatch(new RegExp(`ash as POWERED OFF.*Go ahead\\?.*the config is on ${node}`, 's'));
  },
);
