import type { Outcome, SimGuest } from '../model/guest.ts';
import { LINUX_COMMANDS, WINDOWS_COMMANDS } from './commands.ts';
import { throughLauncher, unwrapUnix, unwrapWindows } from './launcher.ts';
import { notFound, type Spawn, toOutcome } from './shell.ts';

const MAX_LINUX_ARGUMENT_BYTES = 131_071;
const MAX_NESTING = 16;

/** Emulates a command in a guest; nothing runs on this machine. Gives `undefined` if it cannot be started. */
export function execute(guest: SimGuest, argv: string[], stdin: Buffer, now: number): Outcome | undefined {
  const windows = guest.os === 'windows';
  if (!windows && argv.some((argument) => Buffer.byteLength(argument) > MAX_LINUX_ARGUMENT_BYTES)) return undefined;
  const wrapped = windows ? unwrapWindows(argv) : unwrapUnix(argv);
  const command = wrapped ?? argv;
  const outcome = spawner(guest, now, 0)(command, stdin) ?? (wrapped && notFound(command[0] ?? ''));
  if (!outcome) return undefined;
  guest.executed.push({ argv: command, stdin });
  return wrapped && !windows ? throughLauncher(outcome) : outcome;
}

function spawner(guest: SimGuest, now: number, depth: number): Spawn {
  const windows = guest.os === 'windows';
  return (argv, stdin) => {
    const [program = '', ...args] = argv;
    const name = windows
      ? program.toLowerCase().replace(/^.*\\|\.exe$/g, '')
      : program.replace(/^(\/usr(\/local)?)?\/s?bin\//, '');
    const custom = new Map(Object.entries(guest.programs));
    const provided = custom.get(program) ?? custom.get(name);
    if (provided) return toOutcome(provided(argv, stdin));

    const command = (windows ? WINDOWS_COMMANDS : LINUX_COMMANDS).get(name);
    if (!command) return undefined;
    const invocation = {
      guest,
      args,
      stdin,
      now,
      uptimeMs: now - guest.boot.at,
      spawn: spawner(guest, now, depth + 1),
    };
    const result = depth < MAX_NESTING ? command(invocation) : undefined;
    return toOutcome(result ?? { stderr: `${name}: the simulator does not emulate this command\n`, exitCode: 1 });
  };
}
