import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { digestOf, parseJson } from '../../../core/json.ts';
import { unlessUnusable } from '../../../core/state-folder.ts';
import { load } from './load.ts';
import type { BalanceInput } from './work.ts';

/** How long a shown plan binds the next call, and a finished run holds it back. */
export const NOTE_MINUTES = 15;

const note = z.object({
  format: z.literal(1),
  at: z.number(),
  /** `shown` is a plan that has not begun. `finished` is a run that made all the moves that were worth making. */
  kind: z.enum(['shown', 'finished']),
  moves: z.array(z.object({ vmid: z.int(), to: z.string() })),
  /** The spread that the moves were to leave. */
  spread: load,
});

export type Note = z.infer<typeof note>;

/** The same for calls of one caller that ask the same of one cluster. */
export function keyOf({ caller, api }: Context, { nodes }: Inventory, input: BalanceInput): string {
  const { select = '', apart = [], max_moves = 0 } = input;
  return digestOf([caller, api.login, nodes.map(({ node }) => node), select, apart, max_moves]);
}

const fileOf = (key: string): string => `recent/balance-${key}`;

export function readNote({ state, clock }: Context, key: string): Note | undefined {
  const { data } = note.safeParse(parseJson(state.read(fileOf(key)) ?? ''));
  return data && clock.now() - data.at < NOTE_MINUTES * 60_000 ? data : undefined;
}

export function writeNote({ state, clock }: Context, key: string, content: Omit<Note, 'format' | 'at'>): void {
  unlessUnusable(() => state.write(fileOf(key), JSON.stringify({ format: 1, at: clock.now(), ...content })));
}

export function removeNote({ state }: Context, key: string): void {
  unlessUnusable(() => state.remove(fileOf(key)));
}
