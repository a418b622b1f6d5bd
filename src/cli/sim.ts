import { parseArgs } from 'node:util';
import { runSimulator } from './simulated.ts';

const HELP = `Usage: pve-mcp sim [--pve 8|9] [--port N]

Runs a simulated Proxmox VE cluster on 127.0.0.1 until Ctrl-C, and prints the settings that reach it.
Paste them into another terminal, and every pve-mcp command there works on the simulator.
`;

export async function simCommand(args: string[]): Promise<void> {
  const { values } = parseArgs({
    args,
    options: { pve: { type: 'string' }, port: { type: 'string' }, help: { type: 'boolean', short: 'h' } },
  });
  if (values.help) process.stdout.write(HELP);
  else await runSimulator(values);
}
