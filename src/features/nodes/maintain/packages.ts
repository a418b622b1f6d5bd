import type { Context } from '../../../cluster/context.ts';
import { checkUpgrade } from '../../../cluster/node-commands/reads.ts';
import { comingKernel } from '../../../cluster/packages/kernels.ts';
import { readNodePackages } from '../../../cluster/packages/node-packages.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { firstLine } from '../../../core/text.ts';
import type { Job } from '../../../jobs/job.ts';
import { write } from '../../../jobs/write.ts';
import { refreshPackagesRequest } from '../../../pve/api/apt.ts';

export interface Outlook {
  /** How many packages an upgrade would change. */
  updates: number;
  /** An upgrade that an earlier attempt began is still running. */
  isUpgrading: boolean;
  /** Whether the node would boot another kernel than it runs, after the upgrade if there is one. */
  needsReboot: boolean | Failure;
}

/** Goes by the package lists that the node last fetched, and refuses an upgrade that must not begin. */
export async function readOutlook(context: Context, node: string, upgrade: boolean): Promise<Outlook> {
  const { kernels, needsReboot } = await readNodePackages(context, node);
  if (!upgrade) return { updates: 0, isUpgrading: false, needsReboot };
  const { changes, objections, isRunning } = await checkUpgrade(context, node);
  if (objections.length > 0) throw new Failure('conflict', `${node} is not upgraded: ${objections.join(' Also, ')}`);
  const candidates = changes.flatMap(({ name, to }) => (to ? { package: name, available: to } : []));
  const bringsKernel = !(kernels instanceof Failure) && comingKernel(kernels, candidates) !== undefined;
  return { updates: changes.length, isUpgrading: isRunning, needsReboot: bringsKernel || needsReboot };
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
