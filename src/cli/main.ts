import { parseArgs } from 'node:util';
import { messageOf, systemCode } from '../core/errors.ts';
import { VERSION } from '../core/version.ts';

/** Each command is loaded only when it runs, so that serving starts fast. Each answers its own --help. */
const COMMANDS = new Map<string, (args: string[]) => Promise<void>>([
  ['serve', async (args) => (await import('./serve.ts')).serveCommand(args)],
  ['setup', async (args) => (await import('./setup/setup.ts')).setupCommand(args)],
  ['doctor', async (args) => (await import('./doctor/doctor.ts')).doctorCommand(args)],
  ['demo', async (args) => (await import('./demo.ts')).demoCommand(args)],
  ['sim', async (args) => (await import('./sim.ts')).simCommand(args)],
]);

async function run(name: string | undefined, args: string[]): Promise<void> {
  if (name === 'help') return run(args[0], ['--help']);
  const command = COMMANDS.get(name ?? '');
  return command ? command(args) : (await import('./shell/shell.ts')).shellCommand(name, args);
}

async function main(args: string[]): Promise<void> {
  // Switches may stand before the command too.
  const at = args.findIndex((arg) => !/^(--(demo|json|yes|help)|-[yh])$/.test(arg));
  if (/^[^-]/.test(args[at] ?? '')) return run(args[at], args.toSpliced(at, 1));
  const { values } = parseArgs({
    args,
    options: { demo: { type: 'boolean' }, help: { type: 'boolean', short: 'h' }, version: { type: 'boolean' } },
  });
  if (values.help) return run(undefined, []);
  if (values.version) return void process.stdout.write(`${VERSION}\n`);
  await (await import('./stdio.ts')).serveOnStdio(values.demo ?? false);
}

main(process.argv.slice(2)).catch((error: unknown) => {
  process.stderr.write(`pve-mcp: ${messageOf(error)}\n`);
  process.exitCode = systemCode(error)?.startsWith('ERR_PARSE_ARGS') ? 2 : 1;
});
