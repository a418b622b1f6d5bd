import { messageOf, systemCode } from '../core/errors.ts';
import { VERSION } from '../core/version.ts';
import { readEstate } from './common/estate.ts';
import { readFlags, UsageError } from './common/flags.ts';

/** Each command is loaded only when it runs, so that the server starts fast. Each handles its own --help. */
const COMMANDS = new Map<string, (args: string[]) => Promise<void>>([
  ['serve', async (args) => (await import('./serve.ts')).serveCommand(args)],
  ['setup', async (args) => (await import('./setup/setup.ts')).setupCommand(args)],
  ['doctor', async (args) => (await import('./doctor/doctor.ts')).doctorCommand(args)],
  ['demo', async (args) => (await import('./demo.ts')).demoCommand(args)],
  ['sim', async (args) => (await import('./sim.ts')).simCommand(args)],
  ['completion', async (args) => (await import('./completion/completion.ts')).completionCommand(args)],
  // pve-mcp and its completion scripts run these two, so the help leaves them out.
  ['__complete', async (args) => (await import('./completion/completion.ts')).completeCommand(args)],
  ['__keep-demo', async (args) => (await import('./keep-demo.ts')).keepDemoCommand(args)],
]);

/** These flags may also come before the command's name. */
const LEADING_FLAG = /^(--(demo|json|yes|help|(cluster|estate)(=.*)?)|-[yh])$/;
const FLAG_WITH_VALUE = /^--(cluster|estate)$/;

async function run(name: string | undefined, args: string[]): Promise<void> {
  if (name === 'help')
    return run(
      args.find((word) => !word.startsWith('-')),
      ['--help'],
    );
  const command = COMMANDS.get(name ?? '');
  return command ? command(args) : (await import('./shell/shell.ts')).shellCommand(name, args);
}

async function main(args: string[]): Promise<void> {
  const at = args.findIndex((arg, index) => !LEADING_FLAG.test(arg) && !FLAG_WITH_VALUE.test(args[index - 1] ?? ''));
  if (/^[^-]/.test(args[at] ?? '')) return run(args[at], args.toSpliced(at, 1));
  if (args.includes('--demo') && args.includes('--reset')) return run('demo', args);
  const flags = readFlags('pve-mcp', args, {
    demo: { type: 'boolean' },
    estate: { type: 'string' },
    version: { type: 'boolean' },
  });
  if (flags.help) return run(undefined, []);
  if (flags.version) return void process.stdout.write(`${VERSION}\n`);
  const estate = readEstate(flags);
  await (await import('./stdio.ts')).serveOnStdio(flags.demo ?? false, estate);
}

let reported: unknown;

function fail(error: unknown): void {
  // A failed write is reported twice: to its callback and on the stream.
  if (error === reported) return;
  reported = error;
  process.stderr.write(`pve-mcp: ${messageOf(error)}\n`);
  process.exitCode = error instanceof UsageError ? 2 : 1;
}

// A closed pipe, as after `head` or a log collector exits, must not crash the process. Other write errors do.
process.stderr.on('error', () => {});
process.stdout.on('error', (error) => {
  if (systemCode(error) !== 'EPIPE') fail(error);
});

main(process.argv.slice(2)).catch(fail);
