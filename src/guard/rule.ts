import type { Effect } from '../core/policy.ts';
import type { Judgement } from './judgement.ts';

/**
 * A rule has a description, a pattern for `METHOD /decoded/path`, its effects, and a function that adds what the
 * parameters imply. In a pattern, `{}` matches one segment, and `{name}` also captures it.
 */
export type Rule = readonly [
  words: string,
  pattern: string,
  effects: readonly Effect[],
  refine?: (judgement: Judgement) => void,
];
