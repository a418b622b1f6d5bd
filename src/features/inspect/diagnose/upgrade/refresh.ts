import type { Context } from '../../../../cluster/context.ts';
import { orWarn } from '../../../../cluster/gaps.ts';
import type { Refresh } from '../../../../cluster/packages/node-packages.ts';
import { joinFirst } from '../../../../core/text.ts';
import { formatDuration } from '../../../../core/units.ts';
import { refreshPackagesRequest } from '../../../../pve/api/apt.ts';
import { getTaskLog } from '../../../../pve/api/tasks.ts';
import type { Check, Target } from '../checks/check.ts';
import { type Draft, onNodes } from '../checks/finding.ts';
import { readPackages, readPart } from './packages.ts';

/** Proxmox refreshes each night, so this is two missed turns. */
const STALE_SECONDS = 3 * 86_400;

interface Outcome {
  complaints: string[];
  /** The refresh succeeded without a word, as the nightly one does. */
  wasQuiet?: boolean;
}

/** apt ends with success when it cannot reach a host, and says so only in its output. */
async function readOutcome(context: Context, node: string, { upid, error }: Refresh): Promise<Outcome> {
  const log = await orWarn(context, `the refresh log of ${node}`, getTaskLog(context.api, node, upid, { limit: 500 }));
  const complaints = log?.filter((line) => /^(E: |W: Failed to fetch )/.test(line)) ?? [];
  if (error) return { complaints: complaints.length > 0 ? complaints : [error] };
  return { complaints, wasQuiet: log?.every((line) => !/^(Hit|Get|Err|Ign):/.test(line)) };
}

/** A node that reaches no repository has no updates either, so that alone does not show it to be up to date. */
async function warnOfUnproven(context: Context, target: Target, quiet: string[]): Promise<void> {
  const packages = await readPackages(context, target);
  const nodes = quiet.filter((node) => {
    const updates = packages.get(node)?.updates;
    return Array.isArray(updates) && updates.length === 0;
  });
  if (nodes.length === 0) return;
  const { path } = refreshPackagesRequest(nodes[0] ?? '');
  context.warn(
    `no updates are known on ${joinFirst(nodes)}, but the nightly refresh does not log a repository that it cannot reach. To be sure, refresh with pve_api (POST ${path}) and diagnose again.`,
  );
}

function refreshing([node = '']: string[]): Pick<Draft, 'fix' | 'fixAdministers'> {
  const { method, path } = refreshPackagesRequest(node);
  return { fix: { tool: 'pve_api', args: { method, path } }, fixAdministers: true };
}

export const refresh: Check = {
  name: 'refresh',
  async run(context, target) {
    const refreshes = await readPart(context, target, 'the last refresh', (packages) => packages.refreshes);
    const ageOf = ({ at }: Refresh): number => context.clock.now() / 1000 - at;
    const nodes = await Promise.all(
      [...refreshes].map(async ([node, { last }]) => ({
        node,
        when: last && `${formatDuration(ageOf(last))} ago`,
        isStale: !last || ageOf(last) > STALE_SECONDS,
        ...(last ? await readOutcome(context, node, last) : { complaints: [] }),
      })),
    );
    const failed = nodes.flatMap(({ node, when, complaints }) =>
      complaints.map((line) => ({ node, seen: `${when}: ${line}` })),
    );
    const stale = nodes
      .filter(({ isStale, complaints }) => isStale && complaints.length === 0)
      .map(({ node, when }) => ({ node, seen: when ? `last refreshed ${when}` : 'its tasks include no refresh' }));
    const quiet = nodes.flatMap(({ node, wasQuiet, isStale }) => (wasQuiet && !isStale ? node : []));
    await warnOfUnproven(context, target, quiet);
    return [
      ...onNodes(failed, (names) => ({
        severity: 'warning',
        problem: 'the last refresh of the package index failed, so updates may be missing',
        ...refreshing(names),
        advice:
          "Check the repositories, the subscription and the node's DNS, then refresh each node. Unlike the nightly refresh, this call logs each repository that fails.",
      })),
      ...onNodes(stale, (names) => ({
        severity: 'warning',
        problem: 'the package index may be out of date, so updates may be missing',
        ...refreshing(names),
        advice:
          'Refresh each node, and diagnose again. If the nightly refresh has stopped, on the node: systemctl status pve-daily-update.timer',
      })),
    ];
  },
};
