import type { RequestId } from '@modelcontextprotocol/server';
import { digestOf } from '../../core/json.ts';

/** The body of a call may take up to two minutes to arrive. */
const KEPT_MS = 150_000;
const MOST_PER_CALLER = 1000;

/** Cancellations that named no call in flight. Each POST has its own connection, so one can overtake its call. */
export class EarlyCancellations {
  /** Kept per caller, so that one caller cannot evict another's entries. The oldest come first. */
  readonly #times = new Map<string, Map<string, number>>();

  add(caller: string, session: string, id: RequestId): void {
    const own = this.#times.get(caller) ?? new Map<string, number>();
    this.#times.set(caller, own.set(digestOf([session, id]), Date.now()));
    for (const [name, times] of this.#times) {
      for (const [key, time] of times) {
        if (times.size <= MOST_PER_CALLER && Date.now() - time < KEPT_MS) break;
        times.delete(key);
      }
      if (times.size === 0) this.#times.delete(name);
    }
  }

  /** Whether this call has been cancelled. The entry is removed, so only the first check returns true. */
  take(caller: string, session: string, id: RequestId): boolean {
    const own = this.#times.get(caller);
    if (!own) return false;
    const key = digestOf([session, id]);
    const time = own.get(key);
    own.delete(key);
    return time !== undefined && Date.now() - time < KEPT_MS;
  }
}
