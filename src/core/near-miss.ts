import { editDistance, globMatches } from './text.ts';

/** Normalizes case, separators and leading zeros, which people write in different ways. */
function fold(text: string): string {
  return text
    .toLowerCase()
    .replace(/[_.]/g, '-')
    .replace(/(?<!\d)0+(?=\d)/g, '');
}

/** Removes separators, except between two numbers. */
function joined(text: string): string {
  return text.replace(/(?<!\d)-|-(?!\d)/g, '');
}

/** How many letters the word around `index` has. */
function wordLength(text: string, index: number): number {
  const before = /[a-z]*$/.exec(text.slice(0, index))?.[0] ?? '';
  return before.length + (/^[a-z]*/.exec(text.slice(index))?.[0].length ?? 0);
}

/**
 * Whether the names differ by one typo.
 * A different number, short word or last letter is more likely another real name.
 */
function isOneTypo(a: string, b: string): boolean {
  if (joined(a) === joined(b)) return true;
  if (Math.abs(a.length - b.length) > 1 || editDistance(a, b) !== 1) return false;
  let at = 0;
  while (a[at] === b[at]) at++;
  const word = Math.max(wordLength(a, at), wordLength(b, at));
  if (a.length !== b.length) {
    const longer = a.length > b.length ? a : b;
    return !/\d/.test(longer.charAt(at)) && word >= 3 && longer.length >= 4;
  }
  const differing = a.charAt(at) + b.charAt(at);
  if (/^\d\d$/.test(differing)) return false;
  const isSwap = a[at + 1] !== b[at + 1];
  if (isSwap) return word >= 2 && a.length >= 3;
  const endsWord = !/[a-z]/.test(a.charAt(at + 1));
  return word >= 4 && !(endsWord && /^[a-d\d]{2}$/.test(differing));
}

/**
 * Whether `typed`, a name or a glob, is most likely a typo for `name`.
 * The test is strict, since a match refuses changes.
 */
export function isNearMiss(typed: string, name: string): boolean {
  const [given, real] = [fold(typed), fold(name)];
  if (!/[*?]/.test(given)) return isOneTypo(given, real);
  if (globMatches(given, real)) return true;
  const stem = /^([^*?]*[^*?-])-?\*$/.exec(given)?.[1];
  const words = real.split('-');
  return !!stem && words.some((_, index) => isOneTypo(stem, words.slice(0, index + 1).join('-')));
}
