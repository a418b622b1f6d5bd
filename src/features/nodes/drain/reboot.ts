import * as z from 'zod';
import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { requireCephToSpare } from '../../../cluster/health/ceph.ts';
import { readMembership, requireQuorumWithout } from '../../../cluster/health/quorum.ts';
import { requirePrivileges, whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { formatDuration } from '../../../core/units.ts';
import type { Job } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { slot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { getNodeStatus, nodePowerRequest } from '../../../pve/api/nodes.ts';
import { type ApiRequest, path } from '../../../pve/request.ts';
import { awaitIncoming } from './incoming.ts';
import { PRIVILEGES } from './privileges.ts';

const GOES_DOWN_MS = 10 * 60_000;
/** Large servers test their memory for many minutes. */
const RETURNS_MS = 30 * 60_000;
/** This covers the rounding of uptimes. No node boots sooner than this after it is asked to. */
const SOONEST_BOOT_S = 5;

/** The node's uptime, and our time, just before the request was sent. */
const departure = z.object({ uptime: z.number(), at: z.number() });
const DEPARTURE = slot('departure', departure);

function rebootRequest(node: string): ApiRequest {
  return nodePowerRequest(node, { command: 'reboot' });
}

/** Says how to reboot a node that cannot be emptied. */
export function rebootWithGuests(node: string): string {
  const { method, path: endpoint, params } = rebootRequest(node);
  return `To reboot it with its guests, call pve_api with ${JSON.stringify({ method, path: endpoint, params })}. Proxmox then shuts the guests down, and after the boot starts those that have onboot set; start the others with pve_power.`;
}

async function readUptime({ api }: Context, node: string, withinMs?: number): Promise<number> {
  const { uptime } = await getNodeStatus(api, node, withinMs);
  if (uptime === undefined) throw new Failure('failed', `${node} does not tell its uptime.`);
  return uptime;
}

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

async function requireEmpty(job: Job, node: string): Promise<void> {
  const { guests, sent, possible } = await awaitIncoming(job, node);
  const here = guests.filter((guest) => guest.node === node);
  if (here.length > 0) throw new Failure('conflict', `${joinFirst(here.map(label))} came to ${node} meanwhile.`);
  const moving = [...sent, ...possible];
  if (moving.length > 0)
    throw new Failure('conflict', `the migration of ${joinFirst(moving)} has not ended, and may be bound for ${node}.`);
}

/** Repeats the plan's checks, which may be hours old, and returns the reboot request. */
async function recheckAndBuildReboot(job: Job, node: string): Promise<ApiRequest> {
  // Two jobs could each count on the other's node for quorum.
  const rival = job.claim('node reboot');
  if (rival) throw new Failure('conflict', `job ${rival} is rebooting a node. Wait for it with pve_wait.`);
  const hidden = await whyGuestsMayBeHidden(job);
  if (hidden) throw new Failure('forbidden', hidden);
  await requireEmpty(job, node);
  await requireQuorumWithout(job, node);
  await requireCephToSpare(job, node);
  job.remember(DEPARTURE, { uptime: await readUptime(job, node), at: job.clock.now() });
  return rebootRequest(node);
}

/**
 * Waits for a new boot by the uptime, since the node answers for a while after the request and may reboot between two
 * polls.
 */
async function awaitReturn(job: Job, node: string, before: z.infer<typeof departure>): Promise<void> {
  const began = job.clock.now();
  let lastSeen = '';
  const look = async (): Promise<true | undefined> => {
    const elapsed = (job.clock.now() - before.at) / 1000;
    // Any failure is expected here: the node may be the one that we talk to.
    const uptime = await attempt(readUptime(job, node, OPTIONAL_READ_MS));
    if (uptime instanceof Failure) {
      lastSeen = uptime.message;
      job.progress(`rebooting ${node}: waiting for it to come back`);
      return undefined;
    }
    if (uptime >= before.uptime && uptime + SOONEST_BOOT_S >= elapsed) {
      job.progress(`rebooting ${node}: waiting for it to go down`);
      if (job.clock.now() - began < GOES_DOWN_MS) return undefined;
      throw new Failure(
        'outcome_unknown',
        `${node} is empty, but has not gone down within ${formatDuration(GOES_DOWN_MS / 1000)}. The reboot was not sent again; read its system log with pve_logs before repeating the call.`,
      );
    }
    const membership = await attempt(readMembership(job, OPTIONAL_READ_MS));
    if (!(membership instanceof Failure) && membership.quorate && membership.seen.includes(node)) return true;
    lastSeen = 'it has booted, but is not a member of a cluster with quorum.';
    job.progress(`rebooting ${node}: waiting for it to rejoin`);
    return undefined;
  };
  if (await until(job, look, { forMs: RETURNS_MS })) return;
  throw new Failure(
    'failed',
    `${node} has not rejoined within ${formatDuration(RETURNS_MS / 1000)} of its reboot: ${lastSeen} Look at its console; do not repeat the reboot.`,
  );
}

/** Reboots the node and waits until it has rejoined. Gives the reason if no reboot was sent. */
export async function rebootNode(job: Job, node: string): Promise<Failure | undefined> {
  // This write cannot be traced, so it is never sent again. The uptime shows whether it took effect.
  const sent = await attempt(
    write(job, 'reboot', {
      request: () => recheckAndBuildReboot(job, node),
      doing: `rebooting ${node}`,
      did: `asked ${node} to reboot`,
    }),
  );
  if (sent instanceof Failure && sent.code !== 'outcome_unknown') return sent;
  job.undoable('reboot', { cannot: `the reboot of ${node}` });
  await awaitReturn(job, node, departure.parse(job.recall(DEPARTURE)));
  job.did(`saw ${node} rejoin`);
  return undefined;
}
