import type * as z from 'zod';
import type { Clock } from '../core/clock.ts';
import type { Reader } from '../pve/api/reader.ts';
import type { Params } from '../pve/request.ts';

const KEPT_MS = 30_000;

/** Answers a read from one made lately, so that a job of many steps does not read every guest for each. */
export class RecentReads implements Reader {
  readonly #replies = new Map<string, { at: number; schema: unknown; reply: Promise<unknown> }>();

  constructor(
    private readonly reader: Reader,
    private readonly clock: Clock,
  ) {}

  get<T>(path: string, schema: z.ZodType<T>, params?: Params, withinMs?: number): Promise<T> {
    const key = JSON.stringify([path, params]);
    const known = this.#replies.get(key);
    if (known?.schema === schema && this.clock.now() - known.at < KEPT_MS) return known.reply as Promise<T>;
    const reply = this.reader.get(path, schema, params, withinMs);
    this.#replies.set(key, { at: this.clock.now(), schema, reply });
    return reply;
  }
}
