import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { digestOf, parseJson } from '../../../core/json.ts';
import { unlessUnusable } from '../../../core/state-folder.ts';
import type { BalanceInput } from './work.ts';

/** How long a shown plan binds the next call. */
const NOTE_MINUTES = 15;

const shownMove = z.object({ vmid: z.int(), to: z.string() });

export type ShownMove = z.infer<typeof shownMove>;

/** A plan that was shown, and has not begun. */
const note = z.object({ format: z.literal(1), at: z.number(), moves: z.array(shownMove) });

/** The same for calls of one caller that ask the same of one cluster. */
export function keyOf({ caller, api }: Context, { nodes }: Inventory, input: BalanceInput): string {
  const { select = '', apart = [], max_moves = 0 } = input;
  return digestOf([caller, api.login, nodes.map(({ node }) => node), select, apart, max_moves]);
}

const fileOf = (key: string): string => `recent/balance-${key}`;

export function readNote({ state, clock }: Context, key: string): ShownMove[] {
  const { data } = note.safeParse(parseJson(state.read(fileOf(key)) ?? ''));
  return data && clock.now() - data.at < NOTE_MINUTES * 60_000 ? data.moves : [];
}

export function writeNote({ state, clock }: Context, key: string, moves: ShownMove[]): void {
  unlessUnusable(() => state.write(fileOf(key), JSON.stringify({ format: 1, at: clock.now(), moves })));
}

export function removeNote({ state }: Context, key: string): void {
  unlessUnusable(() => state.remove(fileOf(key)));
}
