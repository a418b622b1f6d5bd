import { pollInterval } from '../core/clock.ts';
import { attempt, Failure } from '../core/errors.ts';
import type { Context } from './context.ts';

export interface Patience {
  /** Gives `undefined` after this long. */
  forMs?: number;
  /** Throws once Proxmox has been unreachable for this long. */
  outageMs?: number;
}

/** Polls until `look` finds something. */
export async function until<T>(
  context: Context,
  look: () => Promise<T | undefined>,
  patience?: Patience & { forMs?: undefined },
): Promise<T>;
export async function until<T>(
  context: Context,
  look: () => Promise<T | undefined>,
  patience: Patience,
): Promise<T | undefined>;
export async function until<T>(
  { clock, signal }: Context,
  look: () => Promise<T | undefined>,
  { forMs = Infinity, outageMs = 120_000 }: Patience = {},
): Promise<T | undefined> {
  const began = clock.now();
  let lastAnswer = began;
  for (;;) {
    const found = await attempt(look());
    const now = clock.now();
    if (found instanceof Failure) {
      if (found.code !== 'unreachable' || now - lastAnswer >= outageMs) throw found;
    } else if (found !== undefined || now - began >= forMs) {
      return found;
    } else {
      lastAnswer = now;
    }
    await clock.sleep(Math.min(pollInterval(now - began), Math.max(100, began + forMs - now)), signal);
  }
}
