import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, vi } from 'vitest';
import { shellWord } from '../../../src/core/text.ts';
import { BINARY } from '../../support/binary.ts';
import { scratchFolder } from '../../support/lab.ts';
import { installed, LONG_TIMEOUT } from './programs.ts';

/** A new user's computer: an empty home, `pve-mcp` on the PATH, and real terminals in a tmux server of its own. */
export function newComputer() {
  const program = installed('/usr/bin/tmux', 'apt-get install tmux');
  const [home, bin] = [scratchFolder(), scratchFolder()];
  const launcher = `#!/bin/sh\nexec ${shellWord(process.execPath)} ${shellWord(BINARY)} "$@"\n`;
  writeFileSync(join(bin, 'pve-mcp'), launcher, { mode: 0o755 });
  const env = { HOME: home, PATH: `${bin}:/usr/bin:/bin`, LANG: 'C.UTF-8' };
  const tmux = (...args: string[]) =>
    execFileSync(program, ['-S', join(bin, 'socket'), '-f', '/dev/null', ...args], {
      env,
      cwd: home,
      encoding: 'utf8',
    });
  onTestFinished(() => void tmux('kill-server'));

  function open(name: string) {
    tmux('new-session', '-d', '-s', name, '-x', '120', '-y', '50', 'sh');
    const screen = () => tmux('capture-pane', '-p', '-J', '-S', '-', '-t', name);
    const press = (...keys: string[]) => void tmux('send-keys', '-t', name, ...keys);
    const enter = (text: string) => {
      press('-l', '--', text);
      press('Enter');
    };
    const sees = (pattern: RegExp) =>
      vi.waitFor(() => {
        const shown = screen();
        expect(shown).toMatch(pattern);
        return pattern.exec(shown) ?? [];
      }, LONG_TIMEOUT);
    let commands = 0;
    return {
      press,
      enter,
      sees,
      /** Starts a command. What it gives waits for the end, and gives what was shown and the exit code. */
      start(command: string) {
        const id = ++commands;
        enter(`echo "[begin $((${id}))]"; ${command}; echo "[end ${id}: $?]"`);
        return async () => {
          const [, shown = '', code] = await sees(new RegExp(`\\[begin ${id}](.*)\\[end ${id}: (\\d+)]`, 's'));
          return { shown, code: Number(code) };
        };
      },
    };
  }
  return { home, open };
}
