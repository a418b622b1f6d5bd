import { formatTime } from '../core/units.ts';
import type { Context } from './context.ts';

/** `age` is in seconds. */
export type Dated = { time?: string; age?: number };

export function dated({ clock }: Context, epochSeconds: number | undefined): Dated {
  if (!epochSeconds) return {};
  return { time: formatTime(epochSeconds * 1000), age: Math.max(0, Math.floor(clock.now() / 1000) - epochSeconds) };
}
