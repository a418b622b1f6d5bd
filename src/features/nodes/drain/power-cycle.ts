import * as z from 'zod';
import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { readMembership } from '../../../cluster/health/quorum.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { formatDuration } from '../../../core/units.ts';
import type { Job } from '../../../jobs/job.ts';
import { slot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { getNodeStatus, nodePowerRequest } from '../../../pve/api/nodes.ts';
import type { ApiRequest } from '../../../pve/request.ts';

const GOES_DOWN_MS = 10 * 60_000;
/** Large servers test their memory for many minutes. */
const RETURNS_MS = 30 * 60_000;
/** This covers the rounding of uptimes. No node boots sooner than this after it is asked to. */
const SOONEST_BOOT_S = 5;

/** Only one job at a time may hold this claim, since two could each count on the other's node for quorum. */
export const REBOOT_CLAIM = 'node reboot';
/** The name of the write. */
export const REBOOT = 'reboot';

/** The node's uptime, and our time, just before the request was sent. */
export const departure = z.object({ uptime: z.number(), at: z.number() });
const DEPARTURE = slot('departure', departure);

export type Departure = z.infer<typeof departure>;

export function rebootRequest(node: string): ApiRequest {
  return nodePowerRequest(node, { command: 'reboot' });
}

async function readUptime({ api }: Context, node: string, withinMs?: number): Promise<number> {
  const { uptime } = await getNodeStatus(api, node, withinMs);
  if (uptime === undefined) throw new Failure('failed', `${node} does not tell its uptime.`);
  return uptime;
}

/**
 * Waits for a new boot by the uptime, since the node answers for a while after the request and may reboot between two
 * polls. Gives false if the node does not go down. The time limits count from `began`.
 */
export async function awaitReturn(context: Context, node: string, before: Departure, began: number): Promise<boolean> {
  const { clock } = context;
  let lastSeen = '';
  const look = async (): Promise<boolean | undefined> => {
    const elapsed = (clock.now() - before.at) / 1000;
    // Any failure is expected here: the node may be the one that we talk to.
    const uptime = await attempt(readUptime(context, node, OPTIONAL_READ_MS));
    if (uptime instanceof Failure) {
      lastSeen = uptime.message;
      context.progress(`rebooting ${node}: waiting for it to come back`);
      return undefined;
    }
    if (uptime >= before.uptime && uptime + SOONEST_BOOT_S >= elapsed) {
      context.progress(`rebooting ${node}: waiting for it to go down`);
      return clock.now() - began < GOES_DOWN_MS ? undefined : false;
    }
    const membership = await attempt(readMembership(context, OPTIONAL_READ_MS));
    if (!(membership instanceof Failure) && membership.quorate && membership.seen.includes(node)) return true;
    lastSeen = 'it has booted, but is not a member of a cluster with quorum.';
    context.progress(`rebooting ${node}: waiting for it to rejoin`);
    return undefined;
  };
  const hasBooted = await until(context, look, { forMs: Math.max(0, began + RETURNS_MS - clock.now()) });
  if (hasBooted !== undefined) return hasBooted;
  throw new Failure(
    'failed',
    `${node} has not rejoined within ${formatDuration(RETURNS_MS / 1000)} of its reboot: ${lastSeen} Look at its console; do not repeat the reboot.`,
  );
}

interface Rebooting {
  /** Throws if the node must not reboot now. */
  check(): Promise<void>;
  /** Runs just before the request is sent. */
  departs?(before: Departure): void;
}

/** Reboots the node and waits until it has rejoined. Gives the reason if no reboot was sent. */
export async function rebootNode(job: Job, node: string, how: Rebooting): Promise<Failure | undefined> {
  const request = async (): Promise<ApiRequest> => {
    await how.check();
    const before = { uptime: await readUptime(job, node), at: job.clock.now() };
    job.remember(DEPARTURE, before);
    how.departs?.(before);
    return rebootRequest(node);
  };
  // This write cannot be traced, so it is never sent again. The uptime shows whether it took effect.
  const sent = await attempt(
    write(job, REBOOT, { request, doing: `rebooting ${node}`, did: `asked ${node} to reboot` }),
  );
  // The check writes too, so an unknown outcome before the departure is not the reboot's.
  if (sent instanceof Failure && (sent.code !== 'outcome_unknown' || !job.recall(DEPARTURE))) return sent;
  job.undoable('reboot', { cannot: `the reboot of ${node}` });
  if (!(await awaitReturn(job, node, departure.parse(job.recall(DEPARTURE)), job.clock.now())))
    throw new Failure(
      'outcome_unknown',
      `${node} has not gone down within ${formatDuration(GOES_DOWN_MS / 1000)}. The reboot was not sent again; read its system log with pve_logs before repeating the call.`,
    );
  job.did(`saw ${node} rejoin`);
  return undefined;
}
