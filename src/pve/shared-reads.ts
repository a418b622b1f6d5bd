interface Flight {
  reply: Promise<unknown>;
  /** That of the call which sent the request. */
  signal: AbortSignal;
}

/** Lets identical reads under one login share a request while it is under way. No reply is kept after it has come. */
export class SharedReads {
  readonly #flights = new Map<string, Flight>();

  /** All who share get the same reply, so they must not change it. */
  async join(key: string, signal: AbortSignal, send: () => Promise<unknown>): Promise<unknown> {
    const joined = this.#flights.get(key);
    if (joined) {
      // One caller's cancellation fails no other.
      return joined.reply.catch(() => (joined.signal.aborted ? this.join(key, signal, send) : joined.reply));
    }
    const flight: Flight = {
      signal,
      reply: send().finally(() => {
        if (this.#flights.get(key) === flight) this.#flights.delete(key);
      }),
    };
    this.#flights.set(key, flight);
    return flight.reply;
  }

  /** The cluster may have changed since the reads that are under way left, so no one else may join them. */
  outdate(): void {
    this.#flights.clear();
  }
}
