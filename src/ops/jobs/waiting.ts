import { waitAtMost } from '../../core/clock.ts';
import { Failure } from '../../core/errors.ts';
import type { Context } from '../context.ts';
import { type Result, withWarnings } from '../operation.ts';
import type { Interrupted } from './job.ts';
import type { Ending, JobRecord } from './record.ts';
import type { Run } from './run.ts';

const HEARTBEAT_MS = 5000;

/** A call that waits for a job. */
export interface Waiter extends Context {
  deadline: number;
  /** Answer as soon as the first write has left. */
  untilStarted: boolean;
}

export function isDue({ clock, deadline, untilStarted }: Waiter, record: JobRecord): boolean {
  return clock.now() >= deadline || (untilStarted && record.wrote);
}

/** Passes a run's progress on until it ends, or gives `undefined` when the waiter's time is up. */
export async function watch(run: Run, waiter: Waiter): Promise<Ending | Interrupted | undefined> {
  let over = false;
  let wake = (): void => {};
  const watcher = (): void => wake();
  void run.ended.then(() => {
    over = true;
    wake();
  });
  run.watchers.add(watcher);
  try {
    while (!over) {
      if (isDue(waiter, run.record)) return undefined;
      waiter.progress(run.record.doing, run.percent);
      const news = new Promise<void>((resolve) => {
        wake = resolve;
      });
      await waitAtMost(waiter.clock, Math.min(HEARTBEAT_MS, waiter.deadline - waiter.clock.now()), news, waiter.signal);
    }
    return await run.ended;
  } finally {
    run.watchers.delete(watcher);
  }
}

/** The failure of a job, which its own records already tell of. */
export class JobFailure extends Failure {}

export function resultOf(ending: Ending): Result {
  if ('error' in ending) throw new JobFailure(ending.error.code, ending.error.message);
  return ending.result;
}

export function running({ id, doing, warnings }: JobRecord, percent?: number): Result {
  const progress = percent === undefined ? doing || 'preparing' : `${doing}: ${Math.round(percent)}%`;
  return withWarnings({ status: 'running', handle: id, progress }, warnings);
}

export function interrupted({ id, finishedSteps, warnings, wrote }: JobRecord, { message }: Interrupted): Result {
  const result: Result = {
    status: 'interrupted',
    handle: id,
    steps: [...finishedSteps],
    change: wrote ? id : undefined,
  };
  return withWarnings(result, message ? [message, ...warnings] : warnings);
}
