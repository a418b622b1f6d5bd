import type { SimGuest } from './guest.ts';
import type { SerialTerminal } from './serial-terminal.ts';

/** What `vncproxy` grants: one connection by one user, valid for a few seconds. */
export class ConsoleGrant {
  used = false;

  constructor(
    readonly guest: SimGuest,
    readonly user: string,
    readonly port: number,
    readonly password: string,
    readonly expires: number,
    readonly now: () => number,
    readonly terminal?: SerialTerminal,
  ) {}

  /** The reply to a request that is not a WebSocket upgrade. */
  toJSON(): object {
    return { port: String(this.port) };
  }
}
