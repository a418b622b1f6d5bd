/**
 * Reads `local:100/disk.raw,size=4G`. A value without a key goes under `defaultKey`.
 * The format has no quoting, so a value cannot hold a comma.
 */
export function parseProperties(text: string, defaultKey = ''): Map<string, string> {
  const properties = new Map<string, string>();
  for (const part of text.split(',')) {
    if (!part.trim()) continue;
    const equals = part.indexOf('=');
    if (equals < 0) properties.set(defaultKey, part);
    else properties.set(part.slice(0, equals), part.slice(equals + 1));
  }
  return properties;
}

/** Reverses `parseProperties`, and keeps the order. The value under the key '' is written without a key. */
export function formatProperties(properties: Iterable<readonly [key: string, value: string]>): string {
  return [...properties].map(([key, value]) => (key ? `${key}=${value}` : value)).join(',');
}
