import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { shellWord } from '../../src/core/text.ts';
import { startShellLab } from '../support/command-line.ts';
import { installed } from './peers/programs.ts';
import { newComputer } from './peers/terminal.ts';

async function openTerminal() {
  const { sim, env } = await startShellLab();
  const { home, open } = newComputer();
  const exports = Object.entries(env).map(([name, value]) => `export ${name}=${shellWord(value)}\n`);
  writeFileSync(join(home, 'env'), exports.join(''));
  const terminal = open('user');
  await terminal.start('. ./env')();
  return { sim, home, terminal };
}

test.each([
  ['bash', 'bash --norc', 'eval "$(pve-mcp completion bash)"'],
  ['zsh', 'zsh -f', 'eval "$(pve-mcp completion zsh)"'],
  // With this folder missing, fish would start a process that reads all manual pages.
  ['fish', 'mkdir -p .local/share/fish/generated_completions; fish', 'pve-mcp completion fish | source'],
])('%s completes commands, flags, values and guest names, and runs no name', async (shell, start, load) => {
  installed(`/usr/bin/${shell}`, `apt-get install ${shell}`);
  const { sim, home, terminal } = await openTerminal();
  sim.addGuest({ vmid: 500, name: 'web$(touch ran)', node: 'oak' });
  sim.addGuest({ vmid: 501, name: 'web`touch ran`', node: 'oak' });
  sim.refreshResources();
  terminal.enter(start);
  terminal.enter(`${load}; echo load''ed`);
  await terminal.sees(/^loaded/m);
  for (const [typed, completed] of [
    ['pve-mcp pow', /pve-mcp power/],
    ['we', /power web-a/],
    ['shu', /web-a shutdown/],
    ['--dry', /shutdown --dry-run/],
    ['--demo --estate=hom', /--estate=homelab/],
  ] as const) {
    terminal.press('-l', '--', typed);
    terminal.press('Tab');
    await terminal.sees(completed);
  }
  expect(existsSync(join(home, 'ran'))).toBe(false);
});

test('a table fits COLUMNS on a terminal', async () => {
  const { terminal } = await openTerminal();
  const widest = async (command: string) => {
    const { shown } = await terminal.start(command)();
    return Math.max(...shown.split('\n').map((line) => line.trimEnd().length));
  };
  expect(await widest('pve-mcp list')).toBeGreaterThan(60);
  expect(await widest('COLUMNS=40 pve-mcp list')).toBeLessThanOrEqual(40);
});
