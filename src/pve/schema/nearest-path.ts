import { nearest } from '../../core/text.ts';
import type { Method } from '../request.ts';
import type { Schema } from './model.ts';
import { partsOf, placeholderOf, spansSlashes } from './template.ts';

const MAX_SEGMENTS = 16;

/** The cost of each kind of mistake. A path that costs more than `limit` is not suggested. */
const COST = { slip: 0.4, extra: 1, missing: 0.9, wrongWord: 1.7, oddValue: 1.2, otherMethod: 0.3, limit: 3 };

const GUEST_WORDS: Record<string, RegExp> = { qemu: /^(vms?|kvm|guests?)$/i, lxc: /^(cts?|containers?)$/i };

interface Guess {
  cost: number;
  path: string;
}

function pairingCost(part: string, segment: string, fixedWords: ReadonlySet<string>): number {
  if (part === segment) return 0;
  if (part === '{vmid}') return /^\d+$/.test(segment) ? 0 : COST.oddValue;
  // A fixed word of the API is seldom a value. Other values cost a little, so that a misspelt word can win.
  if (placeholderOf(part)) return fixedWords.has(segment) ? COST.oddValue : COST.slip / 2;
  if (Object.hasOwn(GUEST_WORDS, part) && GUEST_WORDS[part]?.test(segment)) return COST.slip;
  if (/^\d+$/.test(segment) || nearest(segment, [part]) === undefined) return COST.wrongWord;
  // Among similar words, such as start and stop, the one with the longest common prefix wins.
  const alike = Array.from(part).findIndex((letter, index) => letter !== segment[index]?.toLowerCase());
  return COST.slip + COST.slip / (1 + (alike < 0 ? part.length : alike));
}

/** The cheapest way to turn the segments into this template: an edit distance over whole segments. */
function align(template: string, segments: readonly string[], cost: (part: string, segment: string) => number): Guess {
  const step = (from: Guess | undefined, more: number, text: string): Guess => ({
    cost: (from?.cost ?? Infinity) + more,
    path: (from?.path ?? '') + text,
  });
  let row: Guess[] = Array.from({ length: segments.length + 1 }, (_, count) => ({
    cost: count * COST.extra,
    path: '',
  }));
  for (const part of partsOf(template)) {
    const next = [step(row[0], COST.missing, `/${part}`)];
    for (const [index, segment] of segments.entries()) {
      const kept = placeholderOf(part) ? segment.replace(/[%?#]/g, encodeURIComponent) : part;
      const options = [
        step(row[index], cost(part, segment), `/${kept}`),
        step(row[index + 1], COST.missing, `/${part}`),
        spansSlashes(part) && index > 0 ? step(next[index], COST.slip, `/${kept}`) : step(next[index], COST.extra, ''),
      ];
      next.push(options.reduce((best, option) => (option.cost < best.cost ? option : best)));
    }
    row = next;
  }
  return step(row.at(-1), 0, '');
}

/** The real path that `given` is most likely meant to be, with the caller's own values in it. */
export function nearestPath(schema: Schema, given: readonly string[], method?: Method): string | undefined {
  const segments = given.slice(given[0] === 'api2' ? 2 : 0).map((segment) => segment.slice(0, 200));
  if (segments.length === 0 || segments.length > MAX_SEGMENTS) return undefined;
  const templates = new Set(schema.map(({ path }) => path));
  const withMethod = new Set(schema.filter((endpoint) => endpoint.method === method).map(({ path }) => path));
  const fixedWords = new Set([...templates].flatMap(partsOf).filter((part) => !placeholderOf(part)));
  const known = new Map<string, number>();
  const cost = (part: string, segment: string): number => {
    const key = `${part}/${segment}`;
    const value = known.get(key) ?? pairingCost(part, segment, fixedWords);
    known.set(key, value);
    return value;
  };
  let best: Guess = { cost: Math.min(COST.limit, segments.length + COST.slip), path: '' };
  for (const template of templates) {
    const guess = align(template, segments, cost);
    if (method && !withMethod.has(template)) guess.cost += COST.otherMethod;
    if (guess.cost < best.cost) best = guess;
  }
  return best.path || undefined;
}
