import { parsePort } from '../core/hosts.ts';
import { oneOf } from '../core/settings/values.ts';
import { flagValue, readFlags } from './common/flags.ts';
import { runSimulator } from './common/simulated.ts';

const HELP = `Usage: pve-mcp sim [--pve 8|9] [--port N]

Runs a simulated Proxmox VE cluster on 127.0.0.1 until Ctrl-C, and prints the settings that reach it.
Paste them into another terminal, and every pve-mcp command there works on the simulator.
`;

export async function simCommand(args: string[]): Promise<void> {
  const { pve, port, help } = readFlags('pve-mcp sim', args, { pve: { type: 'string' }, port: { type: 'string' } });
  if (help) return void process.stdout.write(HELP);
  const version = flagValue('pve', pve, oneOf(['8', '9'])) === '8' ? 8 : 9;
  await runSimulator({ version, port: flagValue('port', port, parsePort) });
}
