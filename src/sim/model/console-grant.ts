import type { SimGuest } from './guest.ts';

/** What `vncproxy` opens: one connection, by one user, within seconds. */
export class ConsoleGrant {
  used = false;

  constructor(
    readonly guest: SimGuest,
    readonly user: string,
    readonly port: number,
    readonly password: string,
    readonly expires: number,
  ) {}

  /** As the reply to a request that is no upgrade. */
  toJSON(): object {
    return { port: String(this.port) };
  }
}
