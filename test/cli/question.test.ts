import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { shellWord } from '../../src/core/text.ts';
import { BINARY } from '../support/binary.ts';
import { startShellLab } from '../support/command-line.ts';

// The terminal comes from util-linux's `script`. The BSD one takes other options.
const hasScript = spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout?.includes('util-linux');

test.runIf(hasScript).each([
  ['auto', 'n', 4],
  ['repeat', 'n', 4],
  ['repeat', 'y', 0],
])('under PVE_CONFIRM=%s a terminal gets the plan without hints, and %s exits with %i', async (mode, answer, code) => {
  const { sim, env } = await startShellLab();
  const line = [process.execPath, BINARY, 'destroy', 'web-a', '--stop'].map(shellWord).join(' ');
  const child = spawn('script', ['-qec', line, '/dev/null'], {
    env: { ...env, PATH: process.env.PATH, NO_COLOR: '1', PVE_CONFIRM: mode },
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  let screen = '';
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    const wasAsked = screen.includes('[y/N]');
    screen += text;
    if (!wasAsked && screen.includes('[y/N]')) child.stdin.write(`${answer}\n`);
  });
  await once(child, 'close');
  expect(screen).toMatch(/You are about to.*\n- .*delete web-a \(120\).*Go ahead\?/s);
  expect(screen).not.toMatch(/needs_confirmation|Show this plan|repeat the (call|command)/);
  expect(screen).toContain(code === 0 ? 'done: web-a (120)' : 'denied: not confirmed, so nothing was changed.');
  expect([child.exitCode, sim.guests.has(120)]).toEqual([code, code !== 0]);
});
