import { connectLocally } from '../mcp/local-client.ts';
import { Service } from '../service/service.ts';
import type { EstateName } from '../sim/index.ts';
import { ESTATE_HELP, readEstate } from './common/estate.ts';
import { readFlags } from './common/flags.ts';
import { startDemoCluster } from './common/simulated.ts';
import { onStop } from './common/stop.ts';

const HELP = `Usage: pve-mcp demo [--estate NAME]

Clones a guest, runs a command in it, provisions two more and diagnoses the cluster, through a real MCP exchange.
The cluster is simulated, and your settings are not read.

  --estate NAME  ${ESTATE_HELP}`;

const CALLS: [string, Record<string, unknown>][] = [
  ['pve_clone', { vmid: 'tpl-deb', name: 'web-b', full: true }],
  ['pve_power', { vmid: 'web-b', action: 'start' }],
  ['pve_agent_exec', { vmid: 'web-b', command: ['uname', '-a'] }],
  ['pve_provision', { from: 'tpl-deb', name: 'app', count: 2, node: 'oak', run: 'hostname' }],
  ['pve_diagnose', {}],
];

function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

async function playDemo(estate: EstateName | undefined): Promise<void> {
  const cluster = await startDemoCluster(estate);
  const service = new Service(cluster.settings, { echo: () => {} });
  const client = await connectLocally(service.dispatcher());
  const close = async (): Promise<void> => {
    await client.close();
    await service.close();
    await cluster.close();
  };
  onStop(close);
  print('An MCP client calls pve-mcp, which talks HTTPS to a simulated Proxmox VE cluster.');
  try {
    for (const [tool, args] of CALLS) {
      print(`\n> ${tool} ${JSON.stringify(args)}`);
      const { text, failed } = await client.call(tool, args, (message) => print(`  … ${message}`));
      if (failed) throw new Error(text);
      print(text);
    }
  } finally {
    await close();
  }
}

export async function demoCommand(args: string[]): Promise<void> {
  const { help, estate } = readFlags('pve-mcp demo', args, { estate: { type: 'string' } });
  // Nothing is left to show once the reader of a pipe has gone.
  process.stdout.on('error', () => process.exit());
  if (help) print(HELP);
  else await playDemo(readEstate({ estate, demo: true }));
}
