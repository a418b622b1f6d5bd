import { redactValue } from './secrets.ts';

const TERMINAL_CONTROL = new RegExp(
  [
    /(?:\x1b\[|\x9b)[0-?]*[ -/]*[@-~]/, // colours and cursor movement
    /\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)/, // titles, links, clipboard
    /\x1b[ -/]*[0-~]/,
    /[\x07\x08\x0e\x0f\x1b\x80-\x9f]/,
  ]
    .map((part) => part.source)
    .join('|'),
  'g',
);

export function withoutEscapeSequences(text: string): string {
  return text.replace(TERMINAL_CONTROL, '');
}

/** A carriage return with no line feed would let what follows overwrite its line. It becomes a line break. */
export function withoutBareReturns(text: string): string {
  return text.replace(/\r+([^]?)/g, (run, next: string) => (next === '\n' ? run : next && `\n${next}`));
}

/** Text that can neither drive a terminal nor overwrite what it shows. */
export function stripTerminalEscapes(text: string): string {
  return withoutBareReturns(withoutEscapeSequences(text));
}

export const CUT_MARK = '\n[… cut …]\n';

/** Keeps about `room` characters: the head and the tail, with a mark between. */
export function clip(text: string, room: number): string {
  if (text.length <= room + CUT_MARK.length) return text;
  // Multiples of four leave each half of a base64 text decodable.
  const half = Math.floor(room / 8) * 4;
  const head = text.slice(0, half).replace(/[\ud800-\udbff]$/, '');
  const tail = text.slice(text.length - half).replace(/^[\udc00-\udfff]/, '');
  return head + CUT_MARK + tail;
}

/** A caller's value as it may appear in a message: quoted, on one line, short, and without secrets. */
export function quote(value: unknown): string {
  const json = JSON.stringify(redactValue(value)) ?? 'nothing';
  return json.length > 120 ? `${json.slice(0, 120)}…` : json;
}

/** One word of a POSIX shell line, in which nothing is expanded. */
export function shellWord(text: string): string {
  return /^[\w@./-]+$/.test(text) ? text : `'${text.replaceAll("'", `'\\''`)}'`;
}

/** Joins the first few items and counts the rest. */
export function joinFirst(items: readonly (string | number)[], most = 10): string {
  const rest = items.length - most;
  return items.slice(0, most).join(', ') + (rest > 0 ? ` and ${rest} more` : '');
}

export function plural(count: number, noun: string): string {
  return `${count} ${noun}${count === 1 ? '' : 's'}`;
}

/** Swapping two adjacent characters counts as one edit. */
export function editDistance(a: string, b: string): number {
  let earlier: number[] = [];
  let row = Array.from({ length: b.length + 1 }, (_, index) => index);
  for (let i = 0; i < a.length; i++) {
    const next = [i + 1];
    for (let j = 0; j < b.length; j++) {
      const swap = a[i] === b[j - 1] && a[i - 1] === b[j] ? (earlier[j - 1] ?? 0) + 1 : Infinity;
      next.push(Math.min((next[j] ?? 0) + 1, (row[j + 1] ?? 0) + 1, (row[j] ?? 0) + (a[i] === b[j] ? 0 : 1), swap));
    }
    [earlier, row] = [row, next];
  }
  return row[b.length] ?? 0;
}

/** The candidate that `word` is most likely a typo for, if any is close. */
export function nearest(word: string, candidates: Iterable<string>): string | undefined {
  const fold = (text: string): string => text.slice(0, 100).toLowerCase().replace(/[-_]/g, '');
  const folded = fold(word);
  let best: string | undefined;
  let bestDistance = Math.max(2, Math.floor(folded.length / 3)) + 1;
  for (const candidate of candidates) {
    const distance = editDistance(folded, fold(candidate));
    if (distance < bestDistance) [best, bestDistance] = [candidate, distance];
  }
  return best;
}

export function didYouMean(word: string, candidates: Iterable<string>): string {
  const match = nearest(word, candidates);
  return match === undefined ? '' : ` Did you mean ${match}?`;
}

export function noSuch(kind: string, name: string, names: readonly string[]): string {
  return `there is no ${kind} ${quote(name)}; the ${kind}s are ${joinFirst(names, 32)}.${didYouMean(name, names)}`;
}

/** Matches `*` and `?` without regard to case, in time bounded by the product of the lengths. */
export function globMatches(glob: string, text: string): boolean {
  const [pattern, subject] = [glob.toLowerCase(), text.toLowerCase()];
  let [p, s, star, resumeAt] = [0, 0, -1, 0];
  while (s < subject.length) {
    if (pattern[p] === '*') [star, resumeAt] = [p++, s];
    else if (pattern[p] === '?' || pattern[p] === subject[s]) [p, s] = [p + 1, s + 1];
    else if (star >= 0) [p, s] = [star + 1, ++resumeAt];
    else return false;
  }
  return /^\**$/.test(pattern.slice(p));
}

/** Text from a guest on one line, so that it cannot pass for a line of ours. */
export function inline(text: string): string {
  return /[\t\n\v\f\r\u2028\u2029]/.test(text) ? JSON.stringify(text) : text;
}

/** The start of a note, short enough for a table. Returns `undefined` for an empty note. */
export function firstLine(text = ''): string | undefined {
  const whole = text.trim();
  const start = /^.{0,120}/u.exec(whole)?.[0] ?? '';
  return start.length < whole.length ? `${start}…` : start || undefined;
}

export function tally(words: string[]): Record<string, number> {
  const sums = new Map<string, number>();
  for (const word of words.toSorted()) sums.set(word, (sums.get(word) ?? 0) + 1);
  return Object.fromEntries(sums);
}
