import { PveError } from './errors.ts';

export type RawParams = Record<string, unknown>;

/** Never throws: like Perl, it leaves a stray `%` alone. */
export function percentDecode(text: string): string {
  return text.replace(/(?:%[0-9a-f]{2})+/gi, (run) => Buffer.from(run.replaceAll('%', ''), 'hex').toString());
}

/** Decodes before splitting and drops empty segments, so `%2F` separates as `/` does. */
export function decodePath(rawPath: string): string {
  return `/${percentDecode(rawPath).split('/').filter(Boolean).join('/')}`;
}

/** A form or query string. `;` separates as `&` does, and a value ends at a raw `=`. */
export function decodeForm(text: string): RawParams {
  const values = new Map<string, string[]>();
  for (const pair of text.split(/[&;]/)) {
    const [key, value = ''] = pair.split('=').map((part) => percentDecode(part.replaceAll('+', ' ')));
    if (key) values.set(key, [...(values.get(key) ?? []), value]);
  }
  return Object.fromEntries([...values].map(([key, list]) => [key, list.length === 1 ? list[0] : list]));
}

export function decodeBody(body: string, contentType: string | undefined): RawParams {
  if (!contentType?.startsWith('application/json')) return decodeForm(body);
  const parsed = parseJson(body);
  if (typeof parsed === 'object' && parsed !== null && !Array.isArray(parsed)) return { ...parsed };
  const near = body.slice(0, 20) || '(end of string)';
  throw new PveError(
    'malformed JSON string, neither tag, array, object, number, string or atom, at character offset 0 ' +
      `(before "${near}") at /usr/share/perl5/PVE/APIServer/AnyEvent.pm line 934.\n`,
    500,
    { body: 'text' },
  );
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
