import { attempt, Failure } from '../core/errors.ts';
import type { StateFolder } from '../core/state-folder.ts';
import { getTaskStatus, getTasks, type TaskRow } from '../pve/api/tasks.ts';
import type { Context } from './context.ts';

/** This many waits may each poll for itself. More are a crowd. */
const FEW = 4;
/** A crowd's requests leave this far apart, which is under 10 a second. */
const TURN_MS = 105;
/** How often a crowd may read one log for progress. */
const LOG_TURN_MS = 1000;
/** Room in a node's list for tasks that others run. */
const OTHER_TASKS = 100;

/** A node's list of tasks that has not been asked for yet, so that it is fresh for all who wait for it. */
type Round = Promise<TaskRow[] | Failure>;

/** The waits for tasks on one cluster. A crowd of them takes turns, and one request answers for a whole node. */
export class TaskWatch {
  static readonly #all = new WeakMap<StateFolder, TaskWatch>();
  readonly #rounds = new Map<string, Round>();
  #waits = 0;
  #nextTurn = 0;
  #nextLog = 0;

  static of({ state }: Context): TaskWatch {
    const watch = TaskWatch.#all.get(state) ?? new TaskWatch();
    TaskWatch.#all.set(state, watch);
    return watch;
  }

  /** The least pause between two readings of one log that leaves every other wait its chance. */
  get logPauseMs(): number {
    return this.#waits > FEW ? this.#waits * LOG_TURN_MS : 0;
  }

  async counting<T>(wait: () => Promise<T>): Promise<T> {
    this.#waits++;
    try {
      return await wait();
    } finally {
      this.#waits--;
    }
  }

  /** The task's exit status, or `undefined` while it runs. */
  async exitOf(context: Context, node: string, upid: string): Promise<string | undefined> {
    if (this.#waits > FEW) {
      const rows = await this.#listed(context, node);
      if (rows instanceof Failure && rows.code === 'unreachable') throw rows;
      const row = rows instanceof Failure ? undefined : rows.find((listed) => listed.upid === upid);
      if (row) return row.endtime === undefined ? undefined : (row.status ?? 'unexpected status');
    }
    // Also for a task that the list leaves out: it may be old, someone else's, or none at all.
    await this.#turn(context);
    const task = await getTaskStatus(context.api, node, upid);
    return task.status === 'stopped' ? (task.exitstatus ?? 'unexpected status') : undefined;
  }

  /** Whether a log may be read now, just for the progress in it. */
  async mayReadLog(context: Context): Promise<boolean> {
    const now = context.clock.now();
    if (this.#waits > FEW && now < this.#nextLog) return false;
    this.#nextLog = now + LOG_TURN_MS;
    await this.#turn(context);
    return true;
  }

  #listed(context: Context, node: string): Round {
    const joined = this.#rounds.get(node);
    // It rejects only for its sender's own reasons, such as a cancellation, which must fail no other.
    if (joined) return joined.catch(() => this.#listed(context, node));
    const round = this.#list(context, node);
    this.#rounds.set(node, round);
    return round;
  }

  async #list(context: Context, node: string): Round {
    await this.#turn(context).finally(() => this.#rounds.delete(node));
    const params = { source: 'all', limit: this.#waits + OTHER_TASKS };
    return attempt(getTasks(context.api, node, params));
  }

  /** A few waits go at once, but count against a crowd that is just arriving. */
  async #turn({ clock, signal }: Context): Promise<void> {
    const now = clock.now();
    // Bounded, also in case the clock was set back.
    const pause = Math.min(Math.max(0, this.#nextTurn - now), this.#waits * TURN_MS);
    this.#nextTurn = now + pause + TURN_MS;
    if (this.#waits > FEW) await clock.sleep(pause, signal);
  }
}
