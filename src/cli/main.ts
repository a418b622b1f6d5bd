import { parseArgs } from 'node:util';
import { messageOf } from '../core/errors.ts';
import { didYouMean, quote } from '../core/text.ts';
import { VERSION } from '../core/version.ts';

const HELP = `pve-mcp ${VERSION}: an MCP server for Proxmox VE

  pve-mcp [--demo]   Serve MCP on stdio. --demo uses a simulated cluster, with writes on.
  pve-mcp demo       Clone, run a command, provision and diagnose in the simulator, over MCP.
  pve-mcp sim [--pve 8|9] [--port N]
                     Run the simulator, and print the settings that reach it.

Settings are environment variables: PVE_HOST, PVE_TOKEN_ID, PVE_TOKEN_SECRET, PVE_FINGERPRINT,
PVE_ALLOW_WRITES and others. docs/settings.md lists them.
`;

/** Each command is loaded only when it runs, so that serving starts fast. */
const COMMANDS: Record<string, (args: string[]) => Promise<void>> = {
  serve: async (args) => (await import('./serve.ts')).serveCommand(args),
  setup: async (args) => (await import('./setup/setup.ts')).setupCommand(args),
  doctor: async (args) => (await import('./doctor/doctor.ts')).doctorCommand(args),
  async demo(args) {
    parseArgs({ args });
    await (await import('./demo.ts')).playDemo();
  },
  async sim(args) {
    const { values } = parseArgs({ args, options: { pve: { type: 'string' }, port: { type: 'string' } } });
    await (await import('./simulated.ts')).runSimulator(values);
  },
};

async function main(args: string[]): Promise<void> {
  const [first = '', ...rest] = args;
  if (['serve', 'setup', 'doctor'].includes(first)) return COMMANDS[first]?.(rest);
  if (args.includes('--help') || args.includes('-h')) return void process.stdout.write(HELP);
  if (first === '--version') return void process.stdout.write(`${VERSION}\n`);
  if (Object.hasOwn(COMMANDS, first)) return COMMANDS[first]?.(rest);
  if (first && !first.startsWith('-'))
    throw new Error(
      `there is no command ${quote(first)}.${didYouMean(first, Object.keys(COMMANDS))} See pve-mcp --help.`,
    );
  const { values } = parseArgs({ args, options: { demo: { type: 'boolean' } } });
  await (await import('./stdio.ts')).serveOnStdio(values.demo ?? false);
}

main(process.argv.slice(2)).catch((error: unknown) => {
  process.stderr.write(`pve-mcp: ${messageOf(error)}\n`);
  process.exitCode = 1;
});
