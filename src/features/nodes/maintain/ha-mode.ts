import { readInventory } from '../../../cluster/inventory.ts';
import { readMaintenance } from '../../../cluster/placement/maintenance.ts';
import { until } from '../../../cluster/until.ts';
import { Failure } from '../../../core/errors.ts';
import { isHaManaged } from '../../../guard/ha-affinity.ts';
import type { Job } from '../../../jobs/job.ts';
import { setHaMaintenance } from '../../../jobs/node-commands.ts';
import { isMoving } from '../../guests/migrate/index.ts';
import type { Progress } from './progress.ts';

/** The manager and then the node's own HA service must each have a round, and the latter may be starting. */
const ACTS_MS = 5 * 60_000;
const HANDS_OVER_MS = 30 * 60_000;

async function awaitMode(job: Job, node: string, isOn: boolean): Promise<void> {
  const verb = isOn ? 'begin' : 'end';
  job.progress(`waiting for HA to ${verb} the maintenance mode of ${node}`);
  const look = async (): Promise<true | undefined> => (await readMaintenance(job)).includes(node) === isOn || undefined;
  if (await until(job, look, { forMs: ACTS_MS })) return;
  throw new Failure(
    'failed',
    `HA was asked to ${verb} the maintenance mode of ${node}, but has not. See ha-manager status.`,
  );
}

/** A mode that someone else began is neither begun nor ended. HA then moves on the guests that had failed back. */
export async function enterHaMode(job: Job, progress: Progress, node: string): Promise<void> {
  if (!(await readMaintenance(job)).includes(node)) {
    progress.note(node, { haMode: true });
    await setHaMaintenance(job, node, true);
    await awaitMode(job, node, true);
  }
  const look = async (): Promise<true | undefined> => {
    const guests = (await readInventory(job)).guests.filter((guest) => guest.node === node && isHaManaged(guest));
    if (guests.every((guest) => guest.state === 'stopped' && !isMoving(guest))) return true;
    job.progress(`waiting for HA to move its guests off ${node}`);
    return undefined;
  };
  await until(job, look, { forMs: HANDS_OVER_MS });
}

export async function leaveOwnHaMode(job: Job, progress: Progress, node: string): Promise<void> {
  if (!progress.of(node).haMode || job.api.sshObjection) return;
  await setHaMaintenance(job, node, false);
  await awaitMode(job, node, false);
  progress.note(node, { haMode: undefined });
}
