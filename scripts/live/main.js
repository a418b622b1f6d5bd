// Tries the built server on the cluster that the PVE_ variables name. See docs/development/testing.md.
import { randomBytes } from 'node:crypto';
import { devNull } from 'node:os';
import { Report } from './report.js';
import { startServer } from './server.js';
import { runSteps } from './steps.js';

const USAGE = `Nothing was done. This test makes two guests on a real cluster, and deletes them. Besides the connection settings
and PVE_ALLOW_WRITES=true, it needs:

  PVE_LIVE_TEMPLATE   Id or name of a Linux template that uses DHCP; a VM needs the guest agent
  PVE_LIVE_POOL       An existing pool for the guests`;

const CLEANING_TOOLS = ['pve_list', 'pve_destroy', 'pve_wait'];

const template = process.env.PVE_LIVE_TEMPLATE?.trim();
const pool = process.env.PVE_LIVE_POOL?.trim();
// The pool goes into a selector, where other characters would widen the scope.
if (!template || !pool || !/^[\w./-]+$/.test(pool)) {
  console.error(USAGE);
  process.exit(2);
}

const prefix = `pve-mcp-live-${randomBytes(4).toString('hex')}`;
const scope = `pool:${pool} name:${prefix}-*`;
const env = { ...process.env, PVE_SCOPE: scope, PVE_CONFIRM: 'repeat' };
// The config file would add its clusters to the one that is named.
if (env.PVE_HOST) env.PVE_CONFIG = devNull;
const report = new Report(env);
const interruption = new AbortController();
for (const name of ['SIGINT', 'SIGTERM']) process.on(name, () => interruption.abort(new Error('interrupted')));
const { signal } = interruption;

/** By a server of its own, since Ctrl-C or a crash may have ended the first. */
async function cleanUp() {
  const server = await startServer(env);
  try {
    // By name alone: a guest whose pool is hidden must be a refusal, not overlooked.
    const ours = `name:${prefix}-*`;
    const { total, warnings } = await server.call('pve_list', { select: ours });
    return total > 0 ? await server.call('pve_destroy', { vmid: ours, stop: true, purge: true }) : { warnings };
  } finally {
    await server.close();
  }
}

async function main() {
  const server = await startServer(env, signal);
  if (!CLEANING_TOOLS.every(server.offers)) {
    await server.close();
    throw new Error(`cleaning up needs ${CLEANING_TOOLS.join(', ')}. Check PVE_ALLOW_WRITES, PVE_DENY and PVE_TOOLS.`);
  }
  report.line(`pve-mcp ${server.version} live test, Node ${process.version} on ${process.platform}`);
  report.line(`PVE_SCOPE=${scope}`);
  const hasSsh = /true|1|yes|on/i.test(env.PVE_SSH_ENABLED ?? '');
  await runSteps({ server, report, signal, template, pool, prefix, hasSsh }).catch((error) =>
    report.step('the remaining steps', () => Promise.reject(error)),
  );
  await server.close();
  await report.step('pve_destroy: clean up', cleanUp);
  if (report.failures > 0) report.line(`A task that was still running may have left a guest named ${prefix}-*.`);
  report.end();
  return report.failures > 0 ? 1 : 0;
}

process.exitCode = await main().catch((error) => {
  report.line(`Nothing was done: ${error.message}`);
  return 2;
});
