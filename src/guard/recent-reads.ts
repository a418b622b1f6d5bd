import type * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import type { Reader } from '../pve/api/reader.ts';
import type { Params } from '../pve/request.ts';

const KEPT_MS = 30_000;

/** The cluster's lists of guests, nodes and their HA states, which most parts of a plan and of its approval ask for. */
export const INVENTORY = /^\/cluster\/(resources|ha\/status\/current)$/;

/** Caches reads of the given paths for a short time. Callers share one reply, so they must not change it. */
export class RecentReads implements Reader {
  readonly #replies = new Map<string, { at: number; schema: unknown; reply: Promise<unknown> }>();

  constructor(
    private readonly reader: Reader,
    private readonly clock: Clock,
    private readonly paths = /./,
  ) {}

  get<T>(path: string, schema: z.ZodType<T>, params?: Params, withinMs?: number, envelope?: boolean): Promise<T> {
    if (!this.paths.test(path)) return this.reader.get(path, schema, params, withinMs, envelope);
    const key = JSON.stringify([path, params]);
    const known = this.#replies.get(key);
    if (known?.schema === schema && this.clock.now() - known.at < KEPT_MS) return known.reply as Promise<T>;
    const reply = this.reader.get(path, schema, params, withinMs, envelope);
    const entry = { at: this.clock.now(), schema, reply };
    this.#replies.set(key, entry);
    // A reply that took retries is only as old as its last try.
    return reply.finally(() => Object.assign(entry, { at: this.clock.now() }));
  }

  forget(): void {
    this.#replies.clear();
  }
}
