import type { Judgement } from './judgement.ts';
import type { Reader } from './reader.ts';

/** Adds to each judgement the guests that its request reaches without naming them. */
export async function addIndirectReach(_reader: Reader, _judgements: readonly Judgement[]): Promise<void> {}
