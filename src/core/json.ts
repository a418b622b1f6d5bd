import { createHash } from 'node:crypto';

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** `undefined` for text that is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

/** A short hash that ignores the order of keys. */
export function digestOf(value: unknown): string {
  const sorted = (_key: string, part: unknown): unknown =>
    isRecord(part) ? Object.fromEntries(Object.entries(part).sort(([a], [b]) => (a < b ? -1 : 1))) : part;
  return createHash('sha256').update(JSON.stringify(value, sorted)).digest('hex').slice(0, 32);
}

/** Like `mapStrings`, but the fields that are named in `verbatim`, at any depth, stay as they are. */
export function mapStringsExcept(
  value: Record<string, unknown>,
  change: (text: string) => string,
  verbatim: readonly string[] = [],
): Record<string, unknown> {
  const fields = Object.entries(value).filter(([, field]) => field !== undefined);
  return Object.fromEntries(
    fields.map(([key, field]) => [key, verbatim.includes(key) ? field : mapStrings(field, change, verbatim)]),
  );
}

/** A copy of `value` with every string changed and every `undefined` field dropped. */
export function mapStrings(value: unknown, change: (text: string) => string, verbatim?: readonly string[]): unknown {
  if (typeof value === 'string') return change(value);
  if (Array.isArray(value)) return value.map((item) => mapStrings(item, change, verbatim));
  return isRecord(value) ? mapStringsExcept(value, change, verbatim) : value;
}
