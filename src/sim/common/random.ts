import { createHash } from 'node:crypto';

/** Identifiers that look random, yet repeat from run to run for one seed. */
export class Random {
  private readonly seed: number;
  private draws = 0;

  constructor(seed: number) {
    this.seed = seed;
  }

  hex(digits: number): string {
    return createHash('sha256')
      .update(`${this.seed}:${this.draws++}`)
      .digest('hex')
      .slice(0, digits);
  }

  uuid(): string {
    return this.hex(30).replace(/^(.{8})(.{4})(.{3})(.{3})/, '$1-$2-4$3-a$4-');
  }

  mac(): string {
    return `BC:24:11${this.hex(6).toUpperCase().replace(/../g, ':$&')}`;
  }
}
