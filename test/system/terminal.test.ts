import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { BINARY } from '../support/binary.ts';
import { startShellLab } from '../support/command-line.ts';
import { scratchFolder } from '../support/lab.ts';
import { installed, LONG_TIMEOUT } from './peers/programs.ts';

/** A shell in a tmux server of its own, in which `pve` is the built command. */
async function startTerminal() {
  const { sim, env } = await startShellLab();
  const program = installed('/usr/bin/tmux', 'apt-get install tmux');
  const socket = join(scratchFolder(), 'tmux');
  const tmux = (...args: string[]) =>
    execFileSync(program, ['-u', '-f', '/dev/null', '-S', socket, ...args], {
      env: { ...env, PATH: process.env.PATH, LANG: 'C.UTF-8' },
      encoding: 'utf8',
    });
  tmux('new-session', '-d', '-x', '120', '-y', '50', 'bash --norc');
  onTestFinished(() => void tmux('kill-server'));
  const type = (line: string) => tmux('send-keys', '-l', `${line}\n`);
  const screen = (...flags: string[]) => tmux('capture-pane', '-p', ...flags).trim();
  const see = (pattern: RegExp) => vi.waitFor(() => expect(screen()).toMatch(pattern), LONG_TIMEOUT);
  type(`PS1=; pve() { '${process.execPath}' '${BINARY}' "$@"; echo "exit $?"; }`);
  let runs = 0;
  return {
    sim,
    tmux,
    type,
    see,
    screen,
    /** Clears the screen, and starts the line. */
    async begin(line: string) {
      type(`clear; echo run ${++runs}; ${line}`);
      await see(new RegExp(`^run ${runs}$`, 'm'));
    },
  };
}

test('tables are aligned and coloured, unless NO_COLOR is set', async () => {
  const { begin, see, screen } = await startTerminal();
  await begin('pve list');
  await see(/^vmid {2}name {5}node.*\n 120 {2}web-a {4}oak[^]*exit 0/m);
  expect(screen('-e')).toContain('\x1b[32mrunning');
  await begin('NO_COLOR=1 pve list');
  await see(/web-a.*exit 0/s);
  expect(screen('-e')).not.toContain('\x1b');
});

test('with no command, it says what it is waiting for', async () => {
  const { begin, see, tmux } = await startTerminal();
  await begin('pve');
  await see(/serving MCP on stdio.*--help/);
  tmux('send-keys', 'C-d');
  await see(/exit 0/);
});

test('a bar shows progress, and Ctrl-C replaces it with the way on', async () => {
  const { sim, tmux, begin, see, screen } = await startTerminal();
  sim.timings.fullClone = 120_000;
  await begin('pve clone tpl-deb --name web-b --full');
  await see(/[█░]{20} +\d+% cloning tpl-deb/);
  tmux('send-keys', 'C-c');
  await see(/pve-mcp wait \w{10}.*repeat the original command/s);
  expect(screen()).not.toMatch(/[█░{]/);
});

test.each(['auto', 'human', 'repeat'])('under PVE_CONFIRM=%s only a yes at the keyboard destroys', async (mode) => {
  const { sim, type, begin, see } = await startTerminal();
  await begin(`echo y | PVE_CONFIRM=${mode} pve destroy web-a --stop`);
  await see(/You are about to.*scsi0.*Go ahead\? \[y\/N\]/s);
  type('');
  await see(/not confirmed.*exit 4/s);
  expect(sim.guest(120).state).toBe('running');
  await begin(`PVE_CONFIRM=${mode} pve destroy web-a --stop`);
  await see(/Go ahead/);
  type('y');
  await see(/done: web-a.*exit 0/s);
  expect(sim.guests.has(120)).toBe(false);
});

test('a guest can neither drive the terminal nor flood it with binary', async () => {
  const { sim, begin, see, screen } = await startTerminal();
  sim.guest(120).programs.noisy = () => ({ stdout: '\x1b[2J\x1b[31mplain\n', stderr: Buffer.from([0xff, 0]) });
  await begin('NO_COLOR=1 pve agent-exec web-a -- noisy');
  await see(/^run 1\nplain\nwarning: stderr is binary.*exit 0/s);
  expect(screen('-e')).not.toContain('\x1b');
});
