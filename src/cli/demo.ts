import { systemClock } from '../core/clock.ts';
import { StateFolder } from '../core/state-folder.ts';
import { connectLocally } from '../mcp/local-client.ts';
import { Service } from '../service/service.ts';
import type { EstateName } from '../sim/index.ts';
import { ESTATE_HELP, readEstate } from './common/estate.ts';
import { readFlags } from './common/flags.ts';
import { KeptDemo } from './common/kept-demo.ts';
import { startDemoCluster } from './common/simulated.ts';
import { onStop } from './common/stop.ts';
import { ProgressBar } from './shell/progress-bar.ts';

const HELP = `Usage: pve-mcp demo [--estate NAME] [--reset]

Clones a guest, runs a command in it, provisions two more and diagnoses the cluster, through a real MCP exchange.
The cluster is simulated, and your settings are not read.

  --estate NAME  ${ESTATE_HELP}
  --reset        Instead, discard the estate's cluster that shell commands have been sharing`;

/** The demo always begins at this time, since dates and the ages of backups show in its output. */
const BEGINS_AT = Date.UTC(2026, 5, 1, 12);
/** The clock stands still at this time for the diagnosis, which quotes times to the second. */
const DIAGNOSED_AT = BEGINS_AT + 600_000;

const CALLS: [string, Record<string, unknown>][] = [
  ['pve_clone', { vmid: 'tpl-deb', name: 'web-b', full: true }],
  ['pve_power', { vmid: 'web-b', action: 'start' }],
  ['pve_agent_exec', { vmid: 'web-b', command: ['uname', '-a'] }],
  [
    'pve_provision',
    {
      from: 'tpl-deb',
      name: 'app',
      count: 2,
      node: 'oak',
      ip: '192.0.2.201/24',
      gateway: '192.0.2.1',
      run: 'hostname',
    },
  ],
  ['pve_diagnose', {}],
];

function print(text: string): void {
  process.stdout.write(`${text}\n`);
}

/** A job's id is random. These jobs end with the demo, so they are shown numbered, and every run prints the same. */
function withNumberedJobs(text: string, jobs: ReadonlySet<string>): string {
  return [...jobs].reduce((all, id, index) => all.replaceAll(id, `demo${String(index + 1).padStart(6, '0')}`), text);
}

async function playDemo(estate: EstateName | undefined): Promise<void> {
  const ahead = BEGINS_AT - Date.now();
  let stoppedAt: number | undefined;
  const now = (): number => stoppedAt ?? Date.now() + ahead;
  const cluster = await startDemoCluster(estate, now);
  const state = new StateFolder(cluster.settings.stateDir);
  const jobs = new Set<string>();
  const bar = new ProgressBar();
  const service = new Service(cluster.settings, { clock: { ...systemClock, now }, echo: () => {} });
  const client = await connectLocally(service.dispatcher());
  const close = async (): Promise<void> => {
    bar.clear();
    await client.close();
    await service.close();
    await cluster.close();
  };
  onStop(close);
  print('An MCP client calls pve-mcp, which talks HTTPS to a simulated Proxmox VE cluster.');
  try {
    for (const [tool, args] of CALLS) {
      if (tool === 'pve_diagnose') stoppedAt = DIAGNOSED_AT;
      print(`\n> ${tool} ${JSON.stringify(args)}`);
      const { text, failed } = await client.call(tool, args, (message) => bar.show(message));
      bar.clear();
      if (failed) throw new Error(text);
      for (const id of state.list('jobs')) jobs.add(id);
      print(withNumberedJobs(text, jobs));
    }
  } finally {
    await close();
  }
}

export async function demoCommand(args: string[]): Promise<void> {
  const {
    help,
    reset,
    estate: named,
  } = readFlags(
    'pve-mcp demo',
    args.map((word) => (word === 'reset' ? '--reset' : word)),
    {
      estate: { type: 'string' },
      reset: { type: 'boolean' },
      demo: { type: 'boolean' },
    },
  );
  // Nothing is left to show once the reader of a pipe has gone.
  process.stdout.on('error', () => process.exit());
  if (help) return print(HELP);
  const estate = readEstate({ estate: named, demo: true }) ?? 'default';
  if (!reset) return playDemo(estate);
  new KeptDemo(estate).reset();
  print(`The simulated cluster of the estate ${estate} is discarded. The next command with --demo starts a new one.`);
}
