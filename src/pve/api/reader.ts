import type * as z from 'zod';
import type { Params } from '../request.ts';

export interface Reader {
  /** With `withinMs`, gives up after that long, retries included. With `envelope`, `reply` is for the whole body. */
  get<T>(path: string, reply: z.ZodType<T>, params?: Params, withinMs?: number, envelope?: boolean): Promise<T>;
}
