import { Failure } from '../../core/errors.ts';
import { isRecord, parseJson } from '../../core/json.ts';
import { METHODS, type Method } from '../request.ts';
import { allOf, type ObjectShape, oneOf } from './combine.ts';
import type { Endpoint, Field, Fields, Schema } from './model.ts';
import { privilegesInWords } from './privileges.ts';

const DECLARATION = /\b(?:const|let|var)\s{1,9}(?:apiSchema|pveapi)\s{0,9}=\s{0,9}\[/;
const TEMPLATE = /^(\/([\w.-]{1,64}|\{[\w-]{1,64}\})){1,16}$/;

// These limits are far above what Proxmox needs. They bound the cost of a hostile file.
const MAX_FIELD_DEPTH = 5;
const MAX_ENTRIES = 10_000;
const MAX_TEXT = 6000;

function unreadable(why: string): never {
  throw new Failure('failed', `the node's apidoc.js ${why}. Reinstall pve-docs there, or check the proxy in between.`);
}

/** The text of the array that opens at `start`. The viewer's code follows it. */
function arrayAt(text: string, start: number): string {
  let [depth, quoted] = [0, false];
  for (let at = start; at < text.length; at++) {
    const character = text[at];
    if (character === '"') quoted = !quoted;
    else if (quoted) at += Number(character === '\\');
    else if (character === '[') depth++;
    else if (character === ']' && --depth === 0) return text.slice(start, at + 1);
  }
  return unreadable('is cut short');
}

function textOf(value: unknown): string | undefined {
  if (typeof value === 'number') return String(value);
  return typeof value === 'string' ? value.slice(0, MAX_TEXT) : undefined;
}

function proseOf(value: unknown): string | undefined {
  return textOf(value)?.replace(/\s+/g, ' ').trim() || undefined;
}

/** Bounds and flags come as numbers or as strings. */
function numberOf(value: unknown): number | undefined {
  const number = typeof value === 'boolean' ? Number(value) : Number(textOf(value) || Number.NaN);
  return Number.isFinite(number) ? number : undefined;
}

function listOf(value: unknown): unknown[] {
  return Array.isArray(value) ? value : [];
}

function fieldsOf(specs: unknown, depth: number): Fields | undefined {
  if (!isRecord(specs) || depth > MAX_FIELD_DEPTH) return undefined;
  return Object.fromEntries(Object.entries(specs).map(([name, spec]) => [name, fieldOf(spec, depth)]));
}

/** Newer releases compose an object of parts, and of variants between which one of its properties chooses. */
function shapeOf(spec: unknown, depth: number): ObjectShape {
  if (!isRecord(spec) || depth > MAX_FIELD_DEPTH) return { closed: false };
  const own = { fields: fieldsOf(spec.properties, depth), closed: numberOf(spec.additionalProperties) === 0 };
  const parts = listOf(spec.allOf).map((part) => shapeOf(part, depth + 1));
  const choices = listOf(spec.oneOf).map((choice) => ({
    value: isRecord(choice) ? textOf(choice['instance-type']) : undefined,
    shape: shapeOf(choice, depth + 1),
  }));
  if (choices.some(({ shape }) => shape.fields))
    parts.push(oneOf(choices, textOf(spec['type-property']), fieldOf(spec['type-property-schema'], depth + 1)));
  return parts.length > 0 ? allOf(own, parts) : own;
}

function fieldOf(spec: unknown, depth: number): Field {
  if (!isRecord(spec) || depth > MAX_FIELD_DEPTH) return {};
  // What is needed only for one type of object, or stands for another key, is not required of every request.
  const optional = numberOf(spec.optional) || spec.oneOf || spec['instance-types'] || spec.alias;
  const keys = fieldsOf(spec.format, depth + 1);
  const syntax = proseOf(spec.typetext) ?? proseOf(spec.format_description);
  return {
    type: textOf(spec.type),
    description: proseOf(spec.verbose_description) ?? proseOf(spec.description),
    required: optional ? undefined : true,
    default: proseOf(spec.default),
    enum: Array.isArray(spec.enum) ? spec.enum.flatMap((value) => textOf(value) ?? []) : undefined,
    minimum: numberOf(spec.minimum),
    maximum: numberOf(spec.maximum),
    minLength: numberOf(spec.minLength),
    maxLength: numberOf(spec.maxLength),
    pattern: proseOf(spec.pattern),
    format: textOf(spec.format),
    syntax: keys || /^<(string|boolean|integer|number|array)>( \(.*\))?$/.test(syntax ?? '') ? undefined : syntax,
    requires: textOf(spec.requires),
    keys,
    defaultKey: numberOf(spec.default_key) ? true : undefined,
    alias: textOf(spec.alias),
    keyAlias: textOf(spec.keyAlias),
    items: isRecord(spec.items) ? fieldOf(spec.items, depth + 1) : undefined,
    fields: shapeOf(spec, depth + 1).fields,
  };
}

/**
 * Keeps only the names and types of a result's fields, since only names are shown and many results are whole configs.
 */
function outlineOf({ type, items, fields }: Field): Field {
  const named = fields && Object.entries(fields).map(([name, { type }]): [string, Field] => [name, { type }]);
  return { type, items: items && outlineOf(items), fields: named && Object.fromEntries(named) };
}

function endpointOf(method: Method, path: string, info: Record<string, unknown>): Endpoint {
  const { fields = {}, closed, variants } = shapeOf(info.parameters, 0);
  // Proxmox can look up the type of an object that exists, which its schema does not show.
  const implied = variants && method !== 'POST' && { [variants.by]: { ...fields[variants.by], required: undefined } };
  const description = proseOf(info.description) ?? '';
  const returns = fieldOf(info.returns, 0);
  const linksDown = isRecord(info.returns) && listOf(info.returns.links).length > 0;
  const onlyNames = Object.keys(returns.items?.fields ?? {}).every((name) => /^(subdir|name|id)$/.test(name));
  return {
    method,
    path,
    name: textOf(info.name) ?? '',
    description,
    parameters: { ...fields, ...implied },
    variants,
    closed,
    privileges: privilegesInWords(info.permissions).slice(0, MAX_TEXT),
    allowsTokens: numberOf(info.allowtoken) !== 0,
    returns: { ...outlineOf(returns), description: returns.description },
    directory: method === 'GET' && linksDown && onlyNames && /^$|index/i.test(description),
  };
}

/** Reads the API viewer's `apidoc.js` as data. Nothing in it is run. */
export function parseApidoc(text: string): Schema {
  const declaration = DECLARATION.exec(text) ?? unreadable('declares no API schema');
  const tree = parseJson(arrayAt(text, declaration.index + declaration[0].length - 1));
  if (tree === undefined) unreadable('holds a schema that is not JSON');
  const entries = listOf(tree);
  const endpoints: Endpoint[] = [];
  // The list grows while it is walked, so no depth of nesting can overflow the stack.
  for (const entry of entries) {
    if (!isRecord(entry)) continue;
    for (const child of listOf(entry.children)) entries.push(child);
    if (entries.length > MAX_ENTRIES) unreadable('is far too large');
    const { path, info } = entry;
    if (typeof path !== 'string' || !TEMPLATE.test(path) || !isRecord(info)) continue;
    for (const method of METHODS) {
      const details = info[method];
      if (isRecord(details)) endpoints.push(endpointOf(method, path, details));
    }
  }
  return endpoints.length > 0 ? endpoints : unreadable('lists no endpoints');
}
