/**
 * What a reader found, together with what it could not read. Code cannot get at the result without handling the gaps,
 * so "none was found" cannot be taken for "there is none".
 */
export class Reading<Found, Gap = string> {
  readonly #found: Found;
  readonly #gaps: readonly Gap[];

  constructor(found: Found, gaps: Iterable<Gap>) {
    this.#found = found;
    this.#gaps = [...new Set(gaps)];
  }

  static all<Found, Gap>(readings: readonly Reading<Found, Gap>[]): Reading<Found[], Gap> {
    return new Reading(
      readings.map((reading) => reading.#found),
      readings.flatMap((reading) => reading.#gaps),
    );
  }

  /** Gives what was found, after handing each gap to `onGap`. */
  open(onGap: (gap: Gap) => void): Found {
    for (const gap of this.#gaps) onGap(gap);
    return this.#found;
  }

  /** Derives another answer, which has the same gaps. */
  map<Other>(derive: (found: Found) => Other): Reading<Other, Gap> {
    return new Reading(derive(this.#found), this.#gaps);
  }

  /** Derives an answer that has gaps of its own too. */
  flatMap<Other>(derive: (found: Found) => Reading<Other, Gap>): Reading<Other, Gap> {
    const next = derive(this.#found);
    return new Reading(next.#found, [...this.#gaps, ...next.#gaps]);
  }
}
