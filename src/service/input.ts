import type * as z from 'zod';
import { plainText, readNumber, readSeconds, Unclear } from '../core/amounts.ts';
import { Failure } from '../core/errors.ts';
import { isRecord, mapStrings, parseJson } from '../core/json.ts';
import { didYouMean, quote } from '../core/text.ts';
import { fullSchema, type JsonSchema } from './json-schema.ts';
import { withOwnNames } from './synonyms.ts';

/** Keys that MCP hosts add to the arguments on their own. */
const HOST_KEYS = new Set(['toolCallId', 'sessionId', 'wait_for_previous']);

/** This is twice the size that Proxmox accepts for a whole request. */
const MAX_ARGUMENT_CHARACTERS = 1_000_000;
/** These parameters are passed on as they are, and have their own size limits. */
const BULK_DATA = new Set(['content', 'input_data']);

/** These parameters hold names or comma lists of them, in which an invisible character is never meant. */
const NAMES = new Set(['vmid', 'select', 'stay', 'node', 'target', 'storage', 'pool', 'bridge', 'ip', 'gateway']);

/** The items of these arrays hold no commas or spaces, so text with either is a list. */
const WORD_LISTS = new Set(['targets', 'fields', 'unset', 'tags', 'devices']);
/** An item of these arrays may hold spaces, so text is one item. */
const PHRASE_LISTS = new Set(['ssh_keys', 'apart']);

const EXPECTED: Record<string, string> = {
  int: 'a whole number',
  boolean: 'true or false',
  array: 'an array',
  record: 'an object',
};

/** Converts a value to the advertised type where the meaning is certain, and otherwise leaves it to be refused. */
function repair(value: unknown, schema: JsonSchema): unknown {
  if (schema.type === 'string') {
    // Other numbers may have lost digits when the JSON was parsed.
    if (typeof value === 'boolean' || (typeof value === 'number' && Number.isSafeInteger(value))) return String(value);
    return (
      (typeof value === 'string' &&
        schema.enum?.find((choice) => choice.toLowerCase() === value.trim().toLowerCase())) ||
      value
    );
  }
  if (schema.type === 'boolean') {
    const word = typeof value === 'string' || typeof value === 'number' ? String(value).trim().toLowerCase() : '';
    return /^(true|1)$/.test(word) || (/^(false|0)$/.test(word) ? false : value);
  }
  if (schema.type === 'array') {
    const parsed = typeof value === 'string' ? parseJson(value) : value;
    const isOneWord = typeof value === 'string' && /^[^\s["]\S*$/.test(value);
    const items: unknown = Array.isArray(parsed) ? parsed : isOneWord ? [value] : value;
    return Array.isArray(items) ? items.map((item) => repair(item, schema.items ?? {})) : value;
  }
  if (typeof value !== 'string') return value;
  if (schema.type === 'object') return isRecord(parseJson(value)) ? parseJson(value) : value;
  return /^\s*-?\d+(\.\d+)?\s*$/.test(value) ? Number(value) : value;
}

/** The items of a list that is typed as one text. */
export function wordsIn(text: string): string[] {
  return plainText(text).split(/[,; ]+/);
}

/** Reads the forms in which people type names, lists of them and numbers. */
function fromTyped(name: string, value: unknown, schema: JsonSchema): unknown {
  if (PHRASE_LISTS.has(name) && typeof value === 'string' && /^\s*[^\s[]/.test(value)) return [value];
  if (name === 'where' && Array.isArray(value) && value.every((item) => typeof item === 'string'))
    return value.join(' ');
  if (WORD_LISTS.has(name)) {
    const items: unknown = typeof value === 'string' && !value.includes('[') ? [value] : value;
    const split = (item: unknown): unknown => (typeof item === 'string' ? wordsIn(item) : item);
    return Array.isArray(items) && value !== '' ? items.flatMap(split) : value;
  }
  if (NAMES.has(name) && schema.type === 'string') {
    const isList = Array.isArray(value) && value.every((item) => /^(string|number)$/.test(typeof item));
    // Joining selectors with commas would change their meaning, and blank text must stay an error.
    const text = isList && (name === 'ip' || name === 'gateway' || !value.join().includes(':')) ? value.join() : value;
    return typeof text === 'string' ? plainText(text) || text : value;
  }
  if (typeof value !== 'string' || (schema.type !== 'integer' && schema.type !== 'number')) return value;
  const number = name === 'timeout' ? readSeconds(value) : readNumber(value);
  if (number instanceof Unclear) throw new Failure('invalid_input', `${name} ${quote(value)} ${number.why}`);
  return number ?? value;
}

function isEmpty(value: unknown, schema: JsonSchema): boolean {
  if (value === null || value === undefined) return true;
  // A parameter with `min(0)` declares that empty text is a real value.
  if (value === '') return schema.minLength !== 0;
  if (value === 0) return (schema.minimum ?? 0) > 0;
  return (Array.isArray(value) || isRecord(value)) && Object.keys(value).length === 0;
}

function explain(issue: z.core.$ZodRawIssue): string | undefined {
  if (issue.code === 'invalid_type')
    return `must be ${EXPECTED[issue.expected] ?? `a ${issue.expected}`}, not ${kindOf(issue.input)}`;
  if (issue.code === 'invalid_value') return `must be one of ${issue.values.join(', ')}, not ${quote(issue.input)}`;
  if (issue.code === 'too_big') return `must be at most ${issue.maximum}`;
  return issue.code === 'too_small' ? `must be at least ${issue.minimum}` : undefined;
}

/** Names the value's type but never the value, which may be a misplaced secret. */
function kindOf(value: unknown): string {
  if (value === null || typeof value === 'number' || typeof value === 'boolean') return String(value);
  return Array.isArray(value) ? 'an array' : typeof value === 'string' ? 'text' : 'an object';
}

function refuseHuge(name: string, value: unknown): void {
  const { length } = typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
  if (length > MAX_ARGUMENT_CHARACTERS)
    throw new Failure(
      'invalid_input',
      `${name} has ${length} characters, and takes at most ${MAX_ARGUMENT_CHARACTERS}. pve_guest_file writes a large file.`,
    );
}

/** Rejects a lone surrogate, such as half of an emoji. No URL, file or command can hold one. */
function refuseHalfCharacters(name: string, value: unknown): void {
  mapStrings(value, (text) => {
    if (!/[\ud800-\udfff]/u.test(text)) return text;
    throw new Failure(
      'invalid_input',
      `${name} must be valid Unicode, and holds half of a character. Remove or complete it.`,
    );
  });
}

/** Repairs and validates a call's arguments. */
export function parseInput(schema: z.ZodObject, given: Record<string, unknown>): unknown {
  const { properties, required = [] } = fullSchema(schema);
  const names = Object.keys(properties);
  const repaired: Record<string, unknown> = {};
  const problems: string[] = [];
  for (const [name, raw] of Object.entries(withOwnNames(given, names))) {
    const property = Object.hasOwn(properties, name) ? properties[name] : undefined;
    if (property) {
      if (!(BULK_DATA.has(name) && typeof raw === 'string')) refuseHuge(name, raw);
      const value = repair(fromTyped(name, raw, property), property);
      if (!isEmpty(value, property)) repaired[name] = value;
    } else if (!HOST_KEYS.has(name) && problems.length < 5) {
      problems.push(
        `unknown argument ${quote(name)}.${didYouMean(name, names) || ` The arguments are ${names.join(', ')}.`}`,
      );
    }
  }
  const missing = required.filter((name) => !(name in repaired));
  for (const name of missing)
    problems.push(
      `${name} is required (${properties[name]?.enum?.join(', ') ?? properties[name]?.description?.replace(/\.$/, '')}).`,
    );

  const parsed = schema.safeParse(repaired, { error: explain });
  for (const { path, message } of parsed.error?.issues.slice(0, 5) ?? []) {
    if (!missing.includes(String(path[0]))) problems.push(`${path.join('.')} ${message}.`);
  }
  if (problems.length > 0) throw new Failure('invalid_input', problems.join(' '));
  for (const [name, value] of Object.entries(parsed.data ?? {})) refuseHalfCharacters(name, value);
  return parsed.data;
}
