import { statSync } from 'node:fs';
import { dirname } from 'node:path';
import { parse, TomlError } from 'smol-toml';
import { messageOf, systemCode } from '../errors.ts';
import { isRecord } from '../json.ts';
import { trimPasted } from '../pasted.ts';
import { didYouMean, quote } from '../text.ts';
import { KEYS } from './keys.ts';
import { configPath } from './paths.ts';
import { type Environment, environmentSource, readTextFile, SettingsError, Source } from './source.ts';

/** The format of a file that has no `format` key. */
const CONFIG_FORMAT = 1;

/** The name of a cluster or a caller. */
export const TABLE_NAME = /^[A-Za-z0-9][\w-]{0,62}$/;

const SECRETS = new Set(['token_secret', 'password', 'http_token', 'headers']);
/**
 * For these keys an empty value clearly forbids nothing.
 * For others, such as `scope`, it might mean "allow nothing".
 */
const MAY_BE_EMPTY = new Set(['deny', 'protect', 'node_hosts', 'ignore']);
const HOMES = { top: 'above the first table', clusters: 'under [clusters.NAME]', callers: 'under [callers.NAME]' };

/** What is likely wrong with a line that is not TOML. */
const COMMON_MISTAKES: [RegExp, string][] = [
  [/\u00a0/, 'It has a no-break space, as text from a web page can. Type its spaces anew.'],
  [/\r./, 'Its lines end in a bare CR. Save it with LF or CRLF.'],
  [/^\s*```/, 'Remove the lines of backticks, which were copied from Markdown.'],
  [/[“”‘’]/, 'Use straight quotes.'],
  [/=\s*"[^"]*\\/, "Put a Windows path in 'single quotes'."],
  [/=\s*(?!true|false)[^\s"'[{]/, 'Text needs quotes, and true and false are in lower case.'],
];

type Table = Record<string, unknown>;
type Part = keyof typeof KEYS;

export interface ConfigFile {
  path: string;
  top: Source;
  clusters: Map<string, Source>;
  callers: Map<string, Source>;
  warnings: string[];
}

function isOnlyExclusion(selector: unknown): boolean {
  return /^\s*!/.test(String(selector)) && !/\s[a-z]+\s*:/i.test(String(selector));
}

/** A table of `ignore` gives each check a selector, a list of them, or true for all its findings. */
function ignoreEntries(table: Table): unknown[] {
  return Object.entries(table).flatMap(([check, value]) =>
    [value].flat().flatMap((item): unknown => {
      if (typeof item === 'boolean') return item ? check : [];
      return typeof item === 'string' || typeof item === 'number' ? `${check}=${item}` : item;
    }),
  );
}

/** A TOML value as the text that the variable of the same name would hold. */
function textOf(key: string, value: unknown): string | undefined {
  if (value === undefined) return undefined;
  if (key === 'headers' && isRecord(value)) return JSON.stringify(value);
  if (key === 'headers' && Array.isArray(value)) return value.join('\n');
  if (key === 'ignore' && isRecord(value)) return textOf(key, ignoreEntries(value));
  if (SECRETS.has(key) && typeof value !== 'string') throw new Error('expected text in quotes');
  const items: unknown[] =
    key === 'node_hosts' && isRecord(value)
      ? Object.entries(value).map(([node, address]) => (typeof address === 'string' ? `${node}:${address}` : undefined))
      : [value].flat();
  if (!items.every((item) => ['string', 'number', 'boolean'].includes(typeof item)))
    throw new Error('expected text, a number, true or false, or a list of texts');
  if (items.length > 1 && (key === 'subject' || key === 'group')) throw new Error('expected one, not a list');
  if (key === 'scope' && items.length > 1 && items.some(isOnlyExclusion))
    throw new Error(
      'each item of a list adds guests, so one that only excludes adds nearly all. Write "pool:a !tag:b"',
    );
  const text = items.join(['scope', 'protect', 'ignore'].includes(key) ? '; ' : ',');
  if (!trimPasted(text) && !MAY_BE_EMPTY.has(key)) throw new Error('it is empty. Give it a value, or remove the line');
  return text;
}

function sourceOf(table: Table, part: Part, where: string, path: string): Source {
  const unknown = Object.keys(table).find((key) => !KEYS[part].includes(key));
  if (unknown !== undefined) {
    const homes = (['top', 'clusters', 'callers'] as const).filter((other) => KEYS[other].includes(unknown));
    const known = part === 'top' ? [...KEYS.top, 'clusters', 'callers'] : KEYS[part];
    const remedy =
      homes.length > 0
        ? ` It belongs ${homes.map((home) => HOMES[home]).join(' or ')}.`
        : didYouMean(unknown.replace(/^pve_/i, ''), known) || ` The keys there are ${known.join(', ')}.`;
    throw new SettingsError(`${where} has the unknown key ${quote(unknown)}.${remedy}`);
  }
  return new Source({
    nameOf: (key) => `${key} in ${where}`,
    textOf: (key) => textOf(key, table[key]),
    folderOf: () => dirname(path),
  });
}

function tablesOf(group: unknown, part: 'clusters' | 'callers', path: string): Map<string, Source> {
  const misshapen = new SettingsError(`${path} must give each of its ${part} a table of its own: [${part}.NAME]`);
  if (!isRecord(group)) throw misshapen;
  const names = Object.keys(group);
  return new Map(
    Object.entries(group).map(([name, table]) => {
      if (!isRecord(table)) throw misshapen;
      if (!TABLE_NAME.test(name))
        throw new SettingsError(`${path} has ${quote(name)} among its ${part}. A name is letters, digits, - and _`);
      // A call's `cluster` is case-insensitive, so names must differ in more than case.
      const twin = names.find((other) => other !== name && other.toLowerCase() === name.toLowerCase());
      if (twin) throw new SettingsError(`[${part}.${name}] and [${part}.${twin}] differ only in case. Rename one`);
      return [name, sourceOf(table, part, `[${part}.${name}]`, path)];
    }),
  );
}

function parseToml(text: string, path: string): Table {
  try {
    return parse(text);
  } catch (error) {
    if (!(error instanceof TomlError)) throw error;
    // The rest of the message quotes the line, which can hold a secret.
    const [cause = ''] = error.message.replace(/^Invalid TOML document: /, '').split('\n');
    const line = text.split('\n')[error.line - 1] ?? '';
    const [, hint = ''] = COMMON_MISTAKES.find(([sign]) => sign.test(line)) ?? [];
    throw new SettingsError(`${path} is not TOML at line ${error.line}: ${cause}. ${hint}`.trim());
  }
}

function readText(path: string, isNamed: boolean): string {
  try {
    return readTextFile(path);
  } catch (error) {
    if (!isNamed && ['ENOENT', 'ENOTDIR'].includes(systemCode(error) ?? '')) return '';
    // Starting without the file's policy would grant more rights than its author intended.
    throw new SettingsError(`${isNamed ? 'PVE_CONFIG' : path} cannot be used: ${messageOf(error)}`);
  }
}

/** Checks the shape and the keys of a config file's text. Its values are checked as they are read. */
export function parseConfig(text: string, path: string): Omit<ConfigFile, 'warnings'> {
  const { format = CONFIG_FORMAT, clusters = {}, callers = {}, ...top } = parseToml(text, path);
  if (format !== CONFIG_FORMAT)
    throw new SettingsError(
      `${path} has format ${quote(format)}, and this version reads ${CONFIG_FORMAT}. Use a newer pve-mcp`,
    );
  return {
    path,
    top: sourceOf(top, 'top', path, path),
    clusters: tablesOf(clusters, 'clusters', path),
    callers: tablesOf(callers, 'callers', path),
  };
}

export function readConfigFile(env: Environment): ConfigFile {
  const path = configPath(env);
  const file = parseConfig(readText(path, environmentSource(env).has('config')), path);
  const holdsSecret = [file.top, ...file.clusters.values()].some(
    (source) => [...SECRETS].some((key) => source.has(key)) || source.read('proxy', (text) => text.includes('@')),
  );
  const isExposed = holdsSecret && process.platform !== 'win32' && (statSync(path).mode & 0o004) !== 0;
  return {
    ...file,
    warnings: isExposed ? [`${path} holds a secret, and everyone may read it. Run chmod 600 on it.`] : [],
  };
}
