import { findSecrets, REDACTED, redactText } from '../core/secrets.ts';

/** Pairs each redacted line with its real text. A secret of several lines, such as a key, is shown as one line. */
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
 * Puts the secrets of `current` back into the unchanged lines of `edited`, which is an edit of its redacted form.
 * Returns `undefined` if it is not certain which secret a placeholder stands for.
 */
export function restoreSecrets(edited: string, current: string): string | undefined {
  const old = shownLines(current).map(({ shown, real }) => ({ shown: shown.trimEnd(), real }));
  const lines = edited.split('\n');
  const bare = lines.map((line) => line.trimEnd());
  for (const shown of new Set(bare.filter((line) => line.includes(REDACTED)))) {
    const was = old.flatMap((line, index) => (line.shown === shown ? index : []));
    const is = bare.flatMap((line, index) => (line === shown ? index : []));
    const [first = 0, last = 0, now = 0] = [was[0], was.at(-1), is[0]];
    // Identical redacted lines can be told apart only if the lines between them are unchanged.
    const isInPlace = old.slice(first, last + 1).every((line, offset) => line.shown === bare[now + offset]);
    if (was.length !== is.length || !isInPlace) return undefined;
    for (const index of was) lines[now + index - first] = old[index]?.real ?? '';
  }
  const restored = lines.join('\n');
  // If the edit removed the text that marks a value as secret, the next read would show it.
  const shownOf = (text: string): string => redactText(text).replace(/\s/g, '');
  return shownOf(restored) === shownOf(edited) ? restored : undefined;
}
