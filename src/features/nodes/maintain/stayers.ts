import type { Context } from '../../../cluster/context.ts';
import { label, readConfig, summaryOf } from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { type ListedGuest, readInventory } from '../../../cluster/inventory.ts';
import { readTasks } from '../../../cluster/tasks.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { isHaManaged } from '../../../guard/ha-affinity.ts';
import { type Job, partOf } from '../../../jobs/job.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import { powerStep } from '../../guests/power/index.ts';
import { isAtRest } from './moves.ts';
import type { Progress } from './progress.ts';
import type { Stayer } from './work.ts';

/** The API can answer this long before the node or HA begins to start guests. */
const BEGINS_MS = 90_000;
/** The startup delays of many guests add up. */
const STARTS_MS = 30 * 60_000;

export async function readStayer(context: Context, guest: ListedGuest): Promise<Stayer> {
  const { onboot, startup = '' } = await readConfig(context, guest);
  const order = Number(parseProperties(String(startup), 'order').get('order') || Number.NaN);
  return {
    guest: summaryOf(guest),
    ha: isHaManaged(guest),
    onboot: Number(onboot) === 1,
    order: Number.isNaN(order) ? undefined : order,
  };
}

export function namesOf(stayers: readonly Stayer[]): string {
  return joinFirst(stayers.map(({ guest }) => label(guest)));
}

export function startsItself({ ha, onboot }: Stayer): boolean {
  return ha || onboot;
}

export function startOf({ guest, ha }: Stayer): ReturnType<typeof powerStep> {
  return powerStep({ ...guest, state: 'stopped' }, 'start', ha);
}

/** Lets the node start its guests in their order and with their delays, since the others may depend on them. */
async function awaitOwnStarts(job: Job, node: string, stayers: readonly Stayer[]): Promise<void> {
  const expected = stayers.filter(startsItself).map(({ guest }) => guest.vmid);
  let lastBusy = job.clock.now();
  const look = async (): Promise<true | undefined> => {
    const { guests } = await readInventory(job, { ask: 'all' });
    const awaited = guests.filter(({ vmid, state }) => expected.includes(vmid) && state !== 'running');
    if (awaited.length === 0) return true;
    const tasks = await readTasks(job, { node }, 'active');
    if (tasks.some(({ type, endtime }) => !endtime && /^(startall|qmstart|vzstart)$/.test(type)))
      lastBusy = job.clock.now();
    job.progress(`waiting for ${node} to start ${joinFirst(awaited.map(label), 4)}`);
    return job.clock.now() - lastBusy >= BEGINS_MS || undefined;
  };
  if (expected.length > 0) await until(job, look, { forMs: STARTS_MS });
}

/** Starts the guests that ran before the reboot and do not now. One that fails does not hold up the others. */
export async function startStayers(job: Job, progress: Progress, node: string): Promise<number[] | Failure> {
  const stayers = progress.of(node).toStart.toSorted((a, b) => (a.order ?? 1e9) - (b.order ?? 1e9));
  await awaitOwnStarts(job, node, stayers);
  const failures: string[] = [];
  const start = async (stayer: Stayer): Promise<void> => {
    const { guest } = stayer;
    if (isAtRest(await follow(job, guest))) await startOf(stayer).run(partOf(job, String(guest.vmid)));
    progress.note(node, { toStart: progress.of(node).toStart.filter((other) => other.guest.vmid !== guest.vmid) });
  };
  for (const stayer of stayers) {
    const started = await attempt(start(stayer));
    if (started instanceof Failure) failures.push(`\n${label(stayer.guest)}: ${String(started)}`);
  }
  if (failures.length === 0) return stayers.map(({ guest }) => guest.vmid).sort((a, b) => a - b);
  return new Failure('failed', `not all guests of ${node} have started again.${failures.slice(0, 10).join('')}`);
}
