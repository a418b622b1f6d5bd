import { joinFirst } from '../../core/text.ts';
import type { Field } from './model.ts';
import { rangeInWords } from './values.ts';

const BRIEF_CHOICES = 12;

/** Whole sentences within `room` characters, or the beginning of the first. */
export function opening(text: string, room: number): string {
  if (text.length <= room) return text;
  const head = text.slice(0, room + 1);
  return /^.{15,}(?<!\be\.g|\bi\.e)\.(?= )/.exec(head)?.[0] ?? `${head.replace(/\s*\S*$/, '')}…`;
}

function keyNames({ keys = {} }: Field): string[] {
  return Object.entries(keys).flatMap(([name, { alias, defaultKey }]) =>
    alias ? [] : defaultKey ? `[${name}=]` : name,
  );
}

/** What a value looks like, such as `integer from 1 to 8`. Unless `full`, long lists are cut. */
export function typeInWords(field: Field, full: boolean): string {
  if (field.type === 'array') return `array of ${typeInWords(field.items ?? {}, full)}`;
  if (field.keys) return `property string (${joinFirst(keyNames(field), full ? Infinity : 6)})`;
  if (field.enum) return `one of ${joinFirst(field.enum, full ? Infinity : BRIEF_CHOICES)}`;
  const syntax = field.syntax && opening(field.syntax, full ? Infinity : 80);
  const length = rangeInWords(field.minLength, field.maxLength);
  return [
    field.type ?? 'string',
    rangeInWords(field.minimum, field.maximum),
    syntax ? `(${syntax})` : '',
    field.format && (full || !field.syntax) ? `in format ${field.format}` : '',
    full && length ? `of ${length} characters` : '',
    full && field.pattern ? `matching ${field.pattern}` : '',
  ]
    .filter(Boolean)
    .join(' ');
}

export function aliasInWords(name: string, { alias, keyAlias }: Field): string | undefined {
  return alias && `stands for ${keyAlias ? `${keyAlias}=${name} with ` : ''}${alias}`;
}

export function resultInWords({ type = 'unspecified', description, items, fields }: Field): string {
  const names = Object.keys(items?.fields ?? fields ?? {});
  const shape = type === 'array' && items?.type ? `array of ${items.type}` : type;
  return `${shape}${names.length > 0 ? ` with ${joinFirst(names, 100)}` : ''}${description ? `. ${opening(description, 200)}` : ''}`;
}
