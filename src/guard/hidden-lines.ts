import { findSecrets, REDACTED, redactText } from '../core/secrets.ts';

/** The lines of a text as they are shown, each with what it stands for. A key's many lines are shown as one. */
function shownLines(text: string): { shown: string; real: string }[] {
  const lines = [{ shown: '', real: '' }];
  const append = (shown: string, real: string): void => {
    const last = lines.pop();
    lines.push({ shown: `${last?.shown}${shown}`, real: `${last?.real}${real}` });
  };
  let from = 0;
  for (const [start, end] of [...findSecrets(text), [text.length, text.length]]) {
    const [first = '', ...rest] = text.slice(from, start).split('\n');
    append(first, first);
    for (const line of rest) lines.push({ shown: line, real: line });
    if (start < end) append(REDACTED, text.slice(start, end));
    from = end;
  }
  return lines;
}

/**
 * An edit of what was shown of `current`, with the secrets put back into the lines that were left as they were.
 * `undefined` if it is not certain which secret each stand-in means.
 */
export function restoreSecrets(edited: string, current: string): string | undefined {
  const old = shownLines(current).map(({ shown, real }) => ({ shown: shown.trimEnd(), real }));
  const lines = edited.split('\n');
  const bare = lines.map((line) => line.trimEnd());
  for (const shown of new Set(bare.filter((line) => line.includes(REDACTED)))) {
    const was = old.flatMap((line, index) => (line.shown === shown ? index : []));
    const is = bare.flatMap((line, index) => (line === shown ? index : []));
    const [first = 0, last = 0, now = 0] = [was[0], was.at(-1), is[0]];
    // Lines that look alike can be told apart only while all between them stays in place.
    const isInPlace = old.slice(first, last + 1).every((line, offset) => line.shown === bare[now + offset]);
    if (was.length !== is.length || !isInPlace) return undefined;
    for (const index of was) lines[now + index - first] = old[index]?.real ?? '';
  }
  const restored = lines.join('\n');
  // Without the line that marks it as one, a secret would be shown at the next read.
  const shownOf = (text: string): string => redactText(text).replace(/\s/g, '');
  return shownOf(restored) === shownOf(edited) ? restored : undefined;
}
