interface Flight {
  reply: Promise<unknown>;
  /** The signal of the call that sent the request. */
  signal: AbortSignal;
}

/** Lets identical reads under one login share a request while it is under way. No reply is kept after it has come. */
export class SharedReads {
  readonly #flights = new Map<string, Flight>();

  /** Callers share one reply, so they must not change it. */
  async join(key: string, signal: AbortSignal, send: () => Promise<unknown>): Promise<unknown> {
    const joined = this.#flights.get(key);
    if (joined) {
      // If the sender was cancelled, the other callers send the request again.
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

  /** Keeps new callers from joining the reads in flight, since the cluster may have changed after those were sent. */
  outdate(): void {
    this.#flights.clear();
  }
}
