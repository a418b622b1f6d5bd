export type Properties = Record<string, string>;

/** Reads `k=v,k=v`. A bare value belongs to `defaultKey`. */
export function parseProperties(text: string | number | undefined, defaultKey = ''): Properties {
  const parts = String(text ?? '')
    .split(',')
    .filter((part) => part.trim());
  return Object.fromEntries(
    parts.map((part) => {
      const at = part.indexOf('=');
      return at < 0 ? [defaultKey, part] : [part.slice(0, at), part.slice(at + 1)];
    }),
  );
}

/** Writes the default key's value bare and first, then the other keys in order. */
export function printProperties(properties: Properties, defaultKey = ''): string {
  const { [defaultKey]: bare, ...named } = properties;
  const pairs = Object.keys(named)
    .sort()
    .map((key) => `${key}=${named[key]}`);
  return (bare === undefined ? pairs : [bare, ...pairs]).join(',');
}

export function splitList(text: string | number | undefined): string[] {
  return String(text ?? '')
    .split(/[\s,;\0]+/)
    .filter(Boolean);
}

export const MIB = 1024 ** 2;
export const GIB = 1024 ** 3;
const UNITS = ['', 'K', 'M', 'G', 'T'];

/** Bytes in `20G`; a bare number is bytes already. */
export function parseSize(text: string | undefined): number {
  const [, amount = '0', unit = ''] = /^(\d+(?:\.\d+)?)([KMGT]?)$/.exec(text ?? '') ?? [];
  return Math.floor(Number(amount) * 1024 ** UNITS.indexOf(unit));
}

/** Uses the largest unit that loses nothing. */
export function printSize(bytes: number): string {
  const power = UNITS.findLastIndex((_, index) => bytes % 1024 ** index === 0);
  return `${bytes / 1024 ** power}${UNITS[power]}`;
}

/** A size as task logs show it: `1.5 GiB`. */
export function describeSize(bytes: number): string {
  const power = Math.max(
    0,
    UNITS.findLastIndex((_, index) => bytes >= 1024 ** index),
  );
  return `${(bytes / 1024 ** power).toFixed(1)} ${power ? `${UNITS[power]}iB` : 'B'}`;
}
