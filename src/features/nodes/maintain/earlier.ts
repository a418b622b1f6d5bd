import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { type Inventory, readInventory } from '../../../cluster/inventory.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import { hasProcess } from '../../../core/heartbeat.ts';
import { joinFirst } from '../../../core/text.ts';
import { isMoving } from '../../guests/migrate/index.ts';
import { awaitReturn } from '../drain/index.ts';
import { runningMigrations } from './checks.ts';
import type { Progress } from './progress.ts';
import type { Move, NodeProgress } from './work.ts';

const MIGRATION_MS = 60 * 60_000;
/** HA acts on a request within this time, also if the job that filed it has ended. */
const HA_DELAY_MS = 30_000;

async function awaitMoves(context: Context, { away, at }: NodeProgress): Promise<void> {
  const vmids = away.map(({ guest }) => guest.vmid);
  const nodes = [...new Set(away.flatMap(({ guest, move }) => [guest.node, move.target]))];
  const look = async (): Promise<true | undefined> => {
    // A task exists before its guest shows a lock.
    const inTasks = await runningMigrations(context, nodes);
    const { guests } = await readInventory(context, { ask: 'none' });
    const moving = guests.filter(
      (each) => vmids.includes(each.vmid) && (isMoving(each) || inTasks.includes(each.vmid)),
    );
    const haMayAct = away.some(({ move }) => move.ha) && context.clock.now() - at < HA_DELAY_MS;
    if (moving.length === 0 && !haMayAct) return true;
    context.progress(`waiting for the earlier attempt's moves of ${joinFirst(moving.map(label)) || 'HA guests'}`);
    return undefined;
  };
  if (!(await until(context, look, { forMs: MIGRATION_MS })))
    throw new Failure('conflict', "a migration of the earlier attempt has not ended. See the nodes' tasks.");
}

/**
 * Waits for the reboot and the moves that an earlier attempt may have left under way, so that the new plan is made for
 * a cluster at rest. It only reads, and changes `progress` in memory.
 */
export async function awaitEarlierWork(context: Context, progress: Progress, nodes?: readonly string[]): Promise<void> {
  const { job } = progress;
  if (job && hasProcess(context.state, job))
    throw new Failure('conflict', `job ${job} is maintaining this cluster. Wait for it with pve_wait.`);
  for (const [node, earlier] of progress.nodes) {
    if (nodes && !nodes.includes(node)) continue;
    const { departure, away, ...rest } = earlier;
    if (departure) {
      const hasBooted = await awaitReturn(context, node, departure, departure.at);
      progress.nodes.set(node, { ...rest, away, ...(hasBooted ? { rebootedAt: departure.at } : { toStart: [] }) });
    } else if (away.length > 0) await awaitMoves(context, earlier);
  }
  context.api.forgetInventory();
}

/** Keeps of an earlier attempt's guests those that still exist, and are not yet where and as they were. */
export function stillOwed({ guests }: Inventory, earlier: NodeProgress): NodeProgress {
  const placeOf = ({ guest }: Pick<Move, 'guest'>): string | undefined =>
    guests.find(
      ({ vmid, type, name = guest.name }) => vmid === guest.vmid && type === guest.type && name === guest.name,
    )?.node;
  return {
    ...earlier,
    away: earlier.away.flatMap((each) => {
      const target = placeOf(each);
      return target && target !== each.guest.node ? { ...each, move: { ...each.move, target }, left: true } : [];
    }),
    toStart: earlier.toStart.filter((each) => placeOf(each) === each.guest.node),
  };
}
