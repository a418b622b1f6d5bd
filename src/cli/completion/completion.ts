import { execFileSync } from 'node:child_process';
import { systemClock } from '../../core/clock.ts';
import { UsageError } from '../common/flags.ts';
import { print } from '../common/terminal.ts';
import { candidatesFor, type NameKind } from './candidates.ts';
import { readNames } from './names.ts';
import { SCRIPTS } from './scripts.ts';

/** The longest that a press of Tab waits for the cluster. */
const WAIT_MS = 2000;

const HELP = `Usage: pve-mcp completion bash|zsh|fish

Prints a script that completes commands, flags, their values, and the names of guests, nodes and storages.
Add the line for your shell to its start-up file:

  ~/.bashrc                   eval "$(pve-mcp completion bash)"
  ~/.zshrc                    eval "$(pve-mcp completion zsh)"
  ~/.config/fish/config.fish  pve-mcp completion fish | source
`;

export async function completionCommand(args: string[]): Promise<void> {
  if (args.includes('--help') || args.includes('-h')) return print(HELP);
  const script = args.length === 1 ? SCRIPTS.get(args[0] ?? '') : undefined;
  if (!script) throw new UsageError('completion takes bash, zsh or fish. See pve-mcp completion --help.');
  await print(script);
}

/** They are read from the command's help, so that there is no second list to keep. */
async function ownFlags(command: string): Promise<string[]> {
  const help = execFileSync(process.execPath, [process.argv[1] ?? '', command, '--help'], { encoding: 'utf8' });
  return [...(help.match(/(?<![\w-])--[a-z][a-z-]*/g) ?? []), '--help'];
}

/** What the scripts call. It prints a candidate on each line, and nothing when anything goes wrong. */
export async function completeCommand(words: string[]): Promise<void> {
  const read = (kind: NameKind): Promise<string[]> =>
    Promise.race([readNames(kind, words.slice(0, -1)), systemClock.sleep(WAIT_MS).then(() => [])]);
  try {
    await print((await candidatesFor(words, read, ownFlags)).map((candidate) => `${candidate}\n`).join(''));
  } catch {
    // A message would land in the middle of the line that is being typed.
  }
  // Requests that are still unanswered must not keep the shell waiting.
  process.exit(0);
}
