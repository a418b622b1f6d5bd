export const REDACTED = '[redacted]';

export type Span = readonly [start: number, end: number];

/** A value that is already hidden, or that only refers to a secret, as `$DB_PASSWORD` does. */
const PLACEHOLDER = /\[redacted\]|<hidden>|\*{3,}(?![^\s'"])|\$[({]|\{\{|\$(?:[A-Z_][A-Z_\d]*|\d)(?![^\s'"\\;&|)\0])/y;

/** A quote that is followed by a space ends a string, as in `read -p "Password: " pw`. */
const OPENING = /(\\?["']|`)(?![\s\0]|[,;)\]]+(?:[\s"']|$)|$)/y;

const QUOTED: Record<string, RegExp> = {
  "'": /(?:'\\''|'"'"'|[^'\0]){0,4096}/y,
  '"': /(?:\\[^\0]|[^"\0]){0,4096}/y,
  '`': /[^`\n\0]{0,4096}/y,
};
const IN_ESCAPED_QUOTES = /(?:(?!\\["'])[^\n\0]){0,4096}/y;

/** Punctuation belongs to a bare word unless what follows shows it to be a separator. */
const WORD_END = /(?<!\\)[\s\0]|&&|\|\||[;&][\w ]{1,30}=|[;&|,](?:\s|$)|\\?["'`](?![\p{L}\p{N}])|<\/|$/gu;
const LINE_END = /[\r\n\0]|;\s|\s(?:&&|\|\|?|>>?)\s|<\/|<br|$/g;

export function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

export function isPlaceholder(text: string, at: number): boolean {
  return matchAt(PLACEHOLDER, text, at) !== null;
}

/**
 * The value that begins at `at`, without its quotes. A NUL separates the arguments of an argv, so `argument` reaches to
 * the next. A `line` ends before a shell operator, so that the next command stays in sight.
 */
export function valueAt(text: string, at: number, reach: 'word' | 'line' | 'argument'): Span | undefined {
  if (reach === 'argument') {
    const end = text.indexOf('\0', at);
    return text.startsWith(REDACTED, at) ? undefined : [at, end < 0 ? text.length : end];
  }
  const opening = matchAt(OPENING, text, at)?.[0] ?? '';
  const start = at + opening.length;
  if (isPlaceholder(text, start) || text.startsWith('\\n', start)) return undefined;
  if (opening) return [start, start + (matchAt(QUOTED[opening] ?? IN_ESCAPED_QUOTES, text, start)?.[0].length ?? 0)];
  if (/^\\?["'`]/.test(text.slice(at, at + 2))) return undefined;
  return [at, matchAt(reach === 'word' ? WORD_END : LINE_END, text, at)?.index ?? text.length];
}

/** A value in the middle of an argument, as in `"PASSWORD=a b"`. `lead` is the text before that argument. */
export function restOfArgument(text: string, at: number, lead: string): Span | undefined {
  if (lead.endsWith('\0')) return valueAt(text, at, 'argument');
  const word = valueAt(text, at, 'word');
  const quote = /[ [,](["'])$/.exec(lead)?.[1] ?? '';
  const rest = word?.[0] === at && QUOTED[quote] ? (matchAt(QUOTED[quote], text, at)?.[0] ?? '') : '';
  return rest && text[at + rest.length] === quote && !rest.includes('\n') ? [at, at + rest.length] : word;
}
