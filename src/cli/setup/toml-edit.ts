import { isDeepStrictEqual } from 'node:util';
import { parse, stringify } from 'smol-toml';
import { isRecord } from '../../core/json.ts';

/** New values by key. `undefined` removes the key. */
export type Edits = Record<string, string | boolean | string[] | undefined>;

type Table = Record<string, unknown>;

/** A header, a key with its value, a comment or a blank line, with its line ending. */
interface Statement {
  text: string;
  meaning: Table;
}

function tryParse(text: string): Table | undefined {
  try {
    // The round trip through JSON makes tables and dates compare by value.
    return JSON.parse(JSON.stringify(parse(text))) as Table;
  } catch {
    return undefined;
  }
}

/** A statement ends with the first line at which it parses, so the parser decides what is inside a string or array. */
function statementsOf(document: string): Statement[] {
  const statements: Statement[] = [];
  let text = '';
  for (const line of document.split(/(?<=\n)/)) {
    text += line;
    const meaning = tryParse(text);
    if (!meaning) continue;
    statements.push({ text, meaning });
    text = '';
  }
  return statements;
}

function isHeader({ text }: Statement): boolean {
  return text.trimStart().startsWith('[');
}

function trailingComment({ text }: Statement): string {
  const comment = [...text.matchAll(/[ \t]*#/g)].find(({ index }) => tryParse(text.slice(0, index)));
  return comment ? text.slice(comment.index).trimEnd() : '';
}

export function assignment(key: string, value: NonNullable<Edits[string]>): string {
  const line = stringify({ [key]: value }).trimEnd();
  if (!Array.isArray(value) || line.length <= 120) return line;
  return [`${key} = [`, ...value.map((item) => `  ${JSON.stringify(item)},`), ']'].join('\n');
}

export function clusterHeader(name: string): string {
  return `[clusters.${/^[\w-]+$/.test(name) ? name : JSON.stringify(name)}]`;
}

function rewrite(document: string, name: string, edits: Edits): string {
  const eol = document.includes('\r\n') ? '\r\n' : '\n';
  const statements = statementsOf(document === '' || document.endsWith('\n') ? document : document + eol);
  const header = { text: clusterHeader(name) + eol, meaning: { clusters: { [name]: {} } } };
  let start = statements.findIndex((each) => isHeader(each) && isDeepStrictEqual(each.meaning, header.meaning));
  if (start < 0) {
    if (statements.at(-1)?.text.trim()) statements.push({ text: eol, meaning: {} });
    start = statements.push(header) - 1;
  }
  const next = statements.findIndex((each, index) => index > start && isHeader(each));
  const table = statements.slice(start, next < 0 ? undefined : next);
  let added = '';
  for (const [key, value] of Object.entries(edits)) {
    const old = table.slice(1).find(({ meaning }) => Object.hasOwn(meaning, key));
    const line = value === undefined ? '' : assignment(key, value).replaceAll('\n', eol);
    if (!old) added += line && line + eol;
    else if (!isDeepStrictEqual(old.meaning[key], value)) {
      const kept = (line + trailingComment(old)).trim();
      old.text = kept && (/^[ \t]*/.exec(old.text)?.[0] ?? '') + kept + eol;
    }
  }
  // Comments after the last key belong to the next table.
  const last = table.findLast(({ meaning }) => Object.keys(meaning).length > 0);
  return statements.map((each) => each.text + (each === last ? added : '')).join('');
}

/**
 * The document with these edits to `[clusters.NAME]`, and all else as it was, comments included.
 * `undefined` if that cannot be done, as when the cluster is written as an inline table.
 */
export function editCluster(document: string, name: string, edits: Edits): string | undefined {
  const before = tryParse(document);
  if (!before) return undefined;
  const clusters = isRecord(before.clusters) ? before.clusters : {};
  const cluster = Object.hasOwn(clusters, name) && isRecord(clusters[name]) ? clusters[name] : {};
  const wanted: unknown = JSON.parse(
    JSON.stringify({ ...before, clusters: { ...clusters, [name]: { ...cluster, ...edits } } }),
  );
  if (isDeepStrictEqual(before, wanted)) return document;
  const edited = rewrite(document, name, edits);
  return isDeepStrictEqual(tryParse(edited), wanted) ? edited : undefined;
}
