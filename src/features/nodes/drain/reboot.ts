import type { Context } from '../../../cluster/context.ts';
import { requireCephToSpare } from '../../../cluster/health/ceph.ts';
import { requireQuorumWithout } from '../../../cluster/health/quorum.ts';
import { requirePrivileges, whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import type { Job } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { path } from '../../../pve/request.ts';
import { requireEmpty } from './incoming.ts';
import { REBOOT_CLAIM, rebootNode, rebootRequest } from './power-cycle.ts';
import { PRIVILEGES } from './privileges.ts';

export async function planReboot(context: Context, node: string): Promise<PlanStep> {
  await requirePrivileges(context, [path`/nodes/${node}`], PRIVILEGES.reboot.node);
  const { local } = await requireQuorumWithout(context, node);
  await requireCephToSpare(context, node);
  if (local === node)
    context.warn(
      `${node} answers this server's requests: while it reboots, other calls fail unless PVE_HOST lists another node.`,
    );
  return { action: `reboot ${node} once it is empty, and wait for it to rejoin`, request: rebootRequest(node) };
}

/** Repeats the plan's checks, which may be hours old. */
async function recheck(job: Job, node: string): Promise<void> {
  const rival = job.claim(REBOOT_CLAIM);
  if (rival) throw new Failure('conflict', `job ${rival} is rebooting a node. Wait for it with pve_wait.`);
  const hidden = await whyGuestsMayBeHidden(job);
  if (hidden) throw new Failure('forbidden', hidden);
  await requireEmpty(job, node);
  await requireQuorumWithout(job, node);
  await requireCephToSpare(job, node);
}

/** Gives the reason if no reboot was sent. */
export function rebootEmptyNode(job: Job, node: string): Promise<Failure | undefined> {
  return rebootNode(job, node, { check: () => recheck(job, node) });
}
