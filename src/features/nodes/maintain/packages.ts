import type { Context } from '../../../cluster/context.ts';
import { checkUpgrade } from '../../../cluster/node-commands/reads.ts';
import { comingKernel } from '../../../cluster/packages/kernels.ts';
import { readNodePackages } from '../../../cluster/packages/node-packages.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { firstLine, joinFirst } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import { write } from '../../../jobs/write.ts';
import { refreshPackagesRequest } from '../../../pve/api/apt.ts';

export interface Outlook {
  /** How many packages an upgrade would change. */
  updates: number;
  /** An earlier attempt's upgrade, or someone else's dpkg, is still running. An upgrade waits for either. */
  isUpgrading: boolean;
  /** Whether the node would boot another kernel than it runs, after the upgrade if there is one. */
  needsReboot: boolean | Failure;
}

/** Goes by the package lists that the node last fetched, and refuses an upgrade that must not begin. */
export async function readOutlook(context: Context, node: string, upgrade: boolean): Promise<Outlook> {
  const { kernels, needsReboot } = await readNodePackages(context, node);
  if (!upgrade) return { updates: 0, isUpgrading: false, needsReboot };
  const { changes, objections, isRunning, lockedBy } = await checkUpgrade(context, node);
  if (objections.length > 0) throw new Failure('conflict', `${node} is not upgraded: ${objections.join(' Also, ')}`);
  const candidates = changes.flatMap(({ name, to }) => (to ? { package: name, available: to } : []));
  const bringsKernel = !(kernels instanceof Failure) && comingKernel(kernels, candidates) !== undefined;
  return {
    updates: changes.length,
    isUpgrading: isRunning || lockedBy !== undefined,
    needsReboot: bringsKernel || needsReboot,
  };
}

/** A node may not boot from a half-installed kernel. */
export async function requireWholePackages(context: Context, node: string): Promise<void> {
  const { core } = await readNodePackages(context, node);
  if (core instanceof Failure || core.unfinished.length === 0) return;
  throw new Failure(
    'conflict',
    `${node} is not rebooted, since dpkg has not finished ${joinFirst(core.unfinished)}. If no apt or dpkg is running, run dpkg --configure -a on the node.`,
  );
}

export function isRebootDue(node: string, mode: string, { needsReboot }: Pick<Outlook, 'needsReboot'>): boolean {
  if (mode !== 'auto') return mode === 'always';
  if (!(needsReboot instanceof Failure)) return needsReboot;
  const { code, message } = needsReboot;
  throw new Failure(code, `whether ${node} needs a reboot is unknown: ${message} Give reboot always or never.`);
}

/** One repository that refuses the node, such as the enterprise one, must not keep it from the others' updates. */
export async function refreshLists(job: Job, node: string): Promise<void> {
  const refreshed = await attempt(
    write(job, 'refresh', {
      request: refreshPackagesRequest(node),
      at: { node },
      types: ['aptupdate'],
      doing: `refreshing the package lists of ${node}`,
      did: `refreshed the package lists of ${node}`,
    }),
  );
  if (!(refreshed instanceof Failure)) return;
  if (!refreshed.message.includes('apt-get update')) throw refreshed;
  job.warn(
    `${node} could not refresh all package lists, so it may lack updates: ${firstLine(refreshed.message)} pve_diagnose with focus upgrade checks its repositories.`,
  );
}
