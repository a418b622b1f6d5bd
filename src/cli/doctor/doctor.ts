import { systemClock } from '../../core/clock.ts';
import { readFlags } from '../common/flags.ts';
import { painter } from '../common/terminal.ts';
import { examine } from './examine.ts';
import { render } from './render.ts';

const HELP = `pve-mcp doctor: check the connection to each configured cluster

It checks each host's reachability, certificate, login and version, then the API schema, node SSH, and which tools the
token can use. Each failure comes with its fix. It changes nothing on a cluster.

  --cluster NAME   Only this cluster
  --json           Print the report as JSON

It exits with 1 if the settings, or the connection to any cluster, cannot be used.
`;

export async function doctorCommand(args: string[]): Promise<void> {
  const { env, stdout } = process;
  const values = readFlags('pve-mcp doctor', args, { cluster: { type: 'string' }, json: { type: 'boolean' } });
  if (values.help) return void stdout.write(HELP);
  const report = await examine(env, systemClock, values.cluster);
  stdout.write(values.json ? `${JSON.stringify(report, undefined, 2)}\n` : render(report, painter(stdout)));
  if (!report.usable) process.exitCode = 1;
}
