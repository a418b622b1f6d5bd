import { parsePort } from '../core/hosts.ts';
import { oneOf } from '../core/settings/values.ts';
import { ESTATES } from '../sim/index.ts';
import { ESTATE_HELP, readEstate } from './common/estate.ts';
import { flagValue, readFlags, UsageError } from './common/flags.ts';
import { runSimulator } from './common/simulated.ts';

const HELP = `Usage: pve-mcp sim [--estate NAME] [--pve 8|9] [--port N]

Runs a simulated Proxmox VE cluster on 127.0.0.1 until Ctrl-C, and prints the settings that reach it.
Paste them into another terminal, and every pve-mcp command there works on the simulator.

  --estate NAME  ${ESTATE_HELP}
  --pve 8|9      The version of the default estate (9). homelab runs 8, and enterprise 9.
`;

export async function simCommand(args: string[]): Promise<void> {
  const text = { type: 'string' } as const;
  const flags = readFlags('pve-mcp sim', args, { estate: text, pve: text, port: text });
  if (flags.help) return void process.stdout.write(HELP);
  const estate = readEstate({ estate: flags.estate, demo: true }) ?? 'default';
  const own = ESTATES[estate].version;
  const version = (flagValue('pve', flags.pve, oneOf(['8', '9'])) ?? String(own)) === '8' ? 8 : 9;
  if (estate !== 'default' && version !== own) {
    throw new UsageError(
      `--pve ${version} conflicts with --estate ${estate}, which runs Proxmox VE ${own}. Leave one of them out.`,
    );
  }
  await runSimulator({ estate, version, port: flagValue('port', flags.port, parsePort) });
}
