import type { Effect } from '../core/policy.ts';
import type { Judgement } from './judgement.ts';

/**
 * What it does in plain words, a pattern for `METHOD /decoded/path`, its effects, and what its parameters add.
 * In a pattern, `{}` is one segment and `{name}` is one that is remembered.
 */
export type Rule = readonly [
  words: string,
  pattern: string,
  effects: readonly Effect[],
  refine?: (judgement: Judgement) => void,
];
