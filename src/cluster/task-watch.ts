import type { Clock } from '../core/clock.ts';
import { attempt, Failure } from '../core/errors.ts';
import type { Reader } from '../pve/api/reader.ts';
import { getTaskStatus, getTasks, type TaskRow } from '../pve/api/tasks.ts';

/** Up to this many waits poll separately. With more, they share their requests. */
const FEW = 4;
/** Shared requests are sent this far apart, which is under 10 a second. */
const TURN_MS = 105;
/** With many waits, one log is read for progress this often. */
const LOG_TURN_MS = 1000;
/** Room in a node's list for tasks that others run. */
const OTHER_TASKS = 100;

/** A request for a node's task list. Waits join it only before it is sent, so its answer is fresh for all of them. */
type Round = Promise<TaskRow[] | Failure>;

interface Poller {
  api: Reader;
  clock: Clock;
  signal: AbortSignal;
}

/** All waits for tasks on one cluster. When there are many, they take turns, and one request answers for a whole node. */
export class TaskWatch {
  readonly #rounds = new Map<string, Round>();
  #waits = 0;
  #nextTurn = 0;
  #nextLog = 0;

  /** The shortest pause between two reads of one log that still gives every other wait a turn. */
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
  async exitOf(context: Poller, node: string, upid: string): Promise<string | undefined> {
    if (this.#waits > FEW) {
      const rows = await this.#listed(context, node);
      if (rows instanceof Failure && rows.code === 'unreachable') throw rows;
      const row = rows instanceof Failure ? undefined : rows.find((listed) => listed.upid === upid);
      if (row) return row.endtime === undefined ? undefined : (row.status ?? 'unexpected status');
    }
    // A task that the list leaves out is asked for directly, since it may be old, another login's, or unknown.
    await this.#turn(context);
    const task = await getTaskStatus(context.api, node, upid);
    return task.status === 'stopped' ? (task.exitstatus ?? 'unexpected status') : undefined;
  }

  /** Whether a log may be read now, just for the progress in it. */
  async mayReadLog(context: Poller): Promise<boolean> {
    const now = context.clock.now();
    if (this.#waits > FEW && now < this.#nextLog) return false;
    this.#nextLog = now + LOG_TURN_MS;
    await this.#turn(context);
    return true;
  }

  #listed(context: Poller, node: string): Round {
    const joined = this.#rounds.get(node);
    // A shared request rejects only for its sender's reasons, such as a cancellation, so the others send a new one.
    if (joined) return joined.catch(() => this.#listed(context, node));
    const round = this.#list(context, node);
    this.#rounds.set(node, round);
    return round;
  }

  async #list(context: Poller, node: string): Round {
    await this.#turn(context).finally(() => this.#rounds.delete(node));
    const params = { source: 'all', limit: this.#waits + OTHER_TASKS };
    return attempt(getTasks(context.api, node, params));
  }

  /** A few waits do not pause. Their requests still count, in case many more waits are about to begin. */
  async #turn({ clock, signal }: Poller): Promise<void> {
    const now = clock.now();
    // The pause has an upper limit, in case the clock was set back.
    const pause = Math.min(Math.max(0, this.#nextTurn - now), this.#waits * TURN_MS);
    this.#nextTurn = now + pause + TURN_MS;
    if (this.#waits > FEW) await clock.sleep(pause, signal);
  }
}
