/**
 * Counts the bytes of memory and disk space that the earlier guests of one plan will take. The caller chooses the keys.
 */
export class Bookings {
  constructor(private readonly booked = new Map<string, number>()) {}

  add(supply: string, bytes: number): void {
    this.booked.set(supply, (this.booked.get(supply) ?? 0) + bytes);
  }

  /** What is left of `free`, if that is known. */
  left(supply: string, free: number | undefined): number | undefined {
    return free === undefined ? undefined : Math.max(0, free - (this.booked.get(supply) ?? 0));
  }

  copy(): Bookings {
    return new Bookings(new Map(this.booked));
  }
}
