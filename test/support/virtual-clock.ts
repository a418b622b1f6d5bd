import { setImmediate as nextTurn, setTimeout as realPause } from 'node:timers/promises';

/**
 * One clock for the server and the simulator. While a test waits on it, it jumps to the next timer
 * whenever nothing is travelling over the real sockets between the two.
 */
export class VirtualClock {
  #now = Date.UTC(2026, 5, 1, 12);
  #timers: { at: number; fire(): void }[] = [];
  #inFlight = 0;
  #waiting = 0;
  #driving = false;
  /** How many requests the simulator is holding on this clock. */
  held = () => 0;

  now() {
    return this.#now;
  }

  sleep(ms: number, signal?: AbortSignal) {
    return new Promise<void>((resolve, reject) => {
      if (signal?.aborted) return reject(signal.reason);
      const abort = () => {
        cancel();
        reject(signal?.reason);
      };
      const cancel = this.#after(ms, () => {
        signal?.removeEventListener('abort', abort);
        resolve();
      });
      signal?.addEventListener('abort', abort, { once: true });
    });
  }

  async limit<T>(ms: number, io: (expired: AbortSignal) => Promise<T>) {
    const expiry = new AbortController();
    const cancel = this.#after(ms, () => expiry.abort());
    this.#inFlight++;
    try {
      return await io(expiry.signal);
    } finally {
      this.#inFlight--;
      cancel();
    }
  }

  /** Lets time run until `event` settles. */
  async during<T>(event: Promise<T>) {
    this.#waiting++;
    void this.#drive();
    try {
      return await event;
    } finally {
      this.#waiting--;
    }
  }

  pass(ms: number) {
    return this.during(this.sleep(ms));
  }

  #after(ms: number, fire: () => void) {
    const timer = { at: this.#now + Math.max(0, Math.ceil(ms)), fire };
    this.#timers.splice(this.#timers.findLastIndex(({ at }) => at <= timer.at) + 1, 0, timer);
    return () => {
      this.#timers = this.#timers.filter((other) => other !== timer);
    };
  }

  async #drive() {
    if (this.#driving) return;
    this.#driving = true;
    for (let quiet = 0; this.#waiting > 0; ) {
      await (this.#timers.length > 0 ? nextTurn() : realPause(1));
      quiet = this.#inFlight <= this.held() ? quiet + 1 : 0;
      // Wait a few turns first, so that a closed socket is noticed at its other end.
      const timer = quiet > 3 && this.#waiting > 0 ? this.#timers.shift() : undefined;
      if (!timer) continue;
      this.#now = timer.at;
      quiet = 0;
      timer.fire();
    }
    this.#driving = false;
  }
}
