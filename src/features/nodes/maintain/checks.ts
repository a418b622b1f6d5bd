import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { hasRedundancy, readCeph, requireCephToSpare } from '../../../cluster/health/ceph.ts';
import { readHaTroubleOn } from '../../../cluster/health/ha.ts';
import { readMembership, requireQuorumWithout } from '../../../cluster/health/quorum.ts';
import { checkUpgrade, type UpgradeCheck } from '../../../cluster/node-commands/reads.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { readTasks } from '../../../cluster/tasks.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { formatDuration } from '../../../core/units.ts';
import { getResources } from '../../../pve/api/cluster.ts';
import { getTasks } from '../../../pve/api/tasks.ts';
import { parseUpid } from '../../../pve/upid.ts';

const BUSY_MS = 30 * 60_000;
/** Ceph copies what was written while the node was away. */
const RECOVERS_MS = 60 * 60_000;

/** The tasks that a reboot would break off, by type. */
const LONG_WORK: [type: RegExp, words: string][] = [
  [/^vzdump$/, 'a backup'],
  [/^(qmigrate|vzmigrate|migrateall)$/, 'a migration'],
  [/^(qm|vz)restore$/, 'a restore'],
  [/^(qm|vz)clone$/, 'a clone'],
  [/^(qmmove|move_volume)$/, 'a disk move'],
];

/** The guests that are migrating from these nodes. A node that does not answer has none. */
export async function runningMigrations({ api }: Context, nodes: readonly string[]): Promise<number[]> {
  const lists = await Promise.all(
    nodes.map((node) => attempt(getTasks(api, node, { source: 'active', limit: 100 }, OPTIONAL_READ_MS))),
  );
  return lists
    .flatMap((list) => (list instanceof Failure ? [] : list))
    .filter(({ type, endtime }) => !endtime && /^(qm|vzm|ham)igrate$/.test(type))
    .map(({ upid }) => Number(parseUpid(upid)?.id));
}

async function readLongWork(context: Context, node: string): Promise<string[]> {
  const tasks = await readTasks(context, { node }, 'active');
  return tasks.flatMap(({ type, endtime, upid }) => {
    const words = endtime ? undefined : LONG_WORK.find(([pattern]) => pattern.test(type))?.[1];
    const id = parseUpid(upid)?.id;
    return words ? `${words}${id ? ` of guest ${id}` : ''} (${upid})` : [];
  });
}

function busy(node: string, work: string[]): Failure {
  return new Failure('conflict', `${node} is running ${joinFirst(work, 4)}. Wait with pve_wait, and repeat the call.`);
}

export async function requireIdle(context: Context, node: string): Promise<void> {
  const work = await readLongWork(context, node);
  if (work.length > 0) throw busy(node, work);
}

/** A run takes hours, so a backup that has begun since the plan gets time to end. */
export async function awaitIdle(context: Context, node: string): Promise<void> {
  let work: string[] = [];
  const look = async (): Promise<true | undefined> => {
    work = await readLongWork(context, node);
    if (work.length > 0) context.progress(`waiting for ${joinFirst(work, 2)}`);
    return work.length === 0 || undefined;
  };
  if (!(await until(context, look, { forMs: BUSY_MS }))) throw busy(node, work);
}

function dpkgAtWork(node: string, check: UpgradeCheck | Failure): Failure | undefined {
  if (check instanceof Failure || !(check.isRunning || check.lockedBy)) return undefined;
  return new Failure(
    'conflict',
    `${check.lockedBy ?? 'an upgrade'} holds dpkg's lock on ${node}, and a reboot would break it off. Let it end, and repeat the call.`,
  );
}

/** For a reboot without an upgrade, which would otherwise first use SSH when the guests have moved. */
export async function requireDpkgIdle(
  context: Context,
  node: string,
  { needsSsh }: { needsSsh?: boolean },
): Promise<void> {
  const check = await attempt(checkUpgrade(context, node));
  const refusal = check instanceof Failure && needsSsh ? check : dpkgAtWork(node, check);
  if (refusal) throw refusal;
}

/** Only SSH shows a running dpkg. */
export async function awaitDpkg(context: Context, node: string): Promise<void> {
  let refusal: Failure | undefined;
  const look = async (): Promise<true | undefined> => {
    refusal = dpkgAtWork(node, await attempt(checkUpgrade(context, node)));
    if (refusal) context.progress(`waiting for dpkg on ${node}`);
    return !refusal || undefined;
  };
  await until(context, look, { forMs: BUSY_MS });
  if (refusal) throw refusal;
}

export async function requireQuorum(context: Context): Promise<{ local?: string }> {
  const membership = await readMembership(context);
  if (membership.cluster === undefined || membership.quorate) return membership;
  throw new Failure('conflict', 'the cluster has no quorum. Bring its nodes back first.');
}

/** Refuses unless the cluster can do without the node. The only node takes all that uses its Ceph down with it. */
export async function requireSpare(
  context: Context,
  node: string,
  { isAlone, allowsPair }: { isAlone: boolean; allowsPair: boolean },
): Promise<{ losesQuorum: boolean }> {
  const hidden = await whyGuestsMayBeHidden(context);
  if (hidden) throw new Failure('forbidden', `a reboot of ${node} could stop guests unseen: ${hidden}`);
  const { losesQuorum = false } = await requireQuorumWithout(context, node, { allowsPair });
  if (!isAlone) await requireCephToSpare(context, node, { isStrict: true });
  return { losesQuorum };
}

async function readTrouble(context: Context, node: string, isAlone: boolean): Promise<string[]> {
  const row = (await getResources(context.api)).find((each) => each.type === 'node' && each.node === node);
  if (row?.status !== 'online') return [`the cluster lists it as ${row?.status ?? 'unknown'}`];
  const ha = (await readHaTroubleOn(context, node)).map((line) => `HA reports ${line}`);
  const ceph = isAlone ? undefined : await readCeph(context, [node]);
  return !ceph || hasRedundancy(ceph) ? ha : [...ha, `Ceph is at ${ceph.health} (${joinFirst(ceph.problems)})`];
}

/** Waits until the node, HA and Ceph have recovered from a reboot. */
export async function awaitHealth(context: Context, node: string, isAlone: boolean): Promise<void> {
  let trouble: string[] = [];
  const look = async (): Promise<true | undefined> => {
    // Services that are still starting answer with errors of any kind.
    const found = await attempt(readTrouble(context, node, isAlone));
    trouble = found instanceof Failure ? [found.message.replace(/\.$/, '')] : found;
    if (trouble.length > 0) context.progress(`waiting for ${node} to be healthy: ${trouble.join('; ')}`);
    return trouble.length === 0 || undefined;
  };
  if (await until(context, look, { forMs: RECOVERS_MS })) return;
  throw new Failure(
    'failed',
    `${node} has rebooted, but after ${formatDuration(RECOVERS_MS / 1000)} ${trouble.join(', and ')}. See pve_diagnose.`,
  );
}
