import { didYouMean, joinFirst, quote } from '../../core/text.ts';
import type { Params } from '../request.ts';
import type { Field, Fields } from './model.ts';

type Value = NonNullable<Params[string]>;

const NUMBER = /^[+-]?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?$/i;

/** Corrects a value where the meaning is clear, such as `yes` for a boolean or an array for a list. */
export function repaired(value: Value, field: Field): Value {
  if (typeof value === 'object')
    return field.type === 'string' && field.format?.endsWith('-list') ? value.join(',') : value;
  if (field.type !== 'boolean') return value;
  if (/^(1|true|yes|on)$/i.test(String(value))) return 1;
  return /^(0|false|no|off)$/i.test(String(value)) ? 0 : value;
}

/** Describes a range as `from 1 to 8`, `at least 1` or `at most 8`. */
export function rangeInWords(least: number | undefined, most: number | undefined): string {
  if (least === undefined) return most === undefined ? '' : `at most ${most}`;
  return most === undefined ? `at least ${least}` : `from ${least} to ${most}`;
}

function outside(number: number, least = -Infinity, most = Infinity): boolean {
  return number < least || number > most;
}

function keyObjection(text: string, keys: Fields, secret: boolean): string | undefined {
  const names = Object.keys(keys);
  const listed = `Its keys: ${joinFirst(
    names.filter((name) => !keys[name]?.alias),
    60,
  )}.`;
  for (const part of text.split(',').filter((part) => part.trim())) {
    const [key = '', value] = part.split('=');
    if (value === undefined) {
      if (!Object.values(keys).some((field) => field.defaultKey)) return `takes only key=value pairs. ${listed}`;
    } else if (!Object.hasOwn(keys, key)) {
      return `has an unknown key${secret ? '' : ` ${quote(key)}`}.${didYouMean(key, names) || ` ${listed}`}`;
    }
  }
  return undefined;
}

/** What is wrong with a value, as the rest of a sentence. It never repeats the value, which may be a secret. */
export function valueObjection(name: string, value: Value, field: Field): string | undefined {
  if (field.type === 'array') {
    const items = typeof value === 'object' ? value : [value];
    const objection = items.map((item) => valueObjection(name, item, field.items ?? {})).find(Boolean);
    return objection && `has an item that ${objection}`;
  }
  if (typeof value === 'object') return 'takes one value, not a list.';
  const text = String(typeof value === 'boolean' ? Number(value) : value);
  if (field.type === 'boolean') return /^[01]$/.test(text) ? undefined : 'must be 1 or 0.';
  if (field.type === 'integer' || field.type === 'number') {
    const [form, noun] = field.type === 'integer' ? [/^[+-]?\d+$/, 'an integer'] : [NUMBER, 'a number'];
    if (typeof value === 'boolean' || !form.test(text)) return `must be ${noun}.`;
    if (outside(Number(text), field.minimum, field.maximum))
      return `must be ${rangeInWords(field.minimum, field.maximum)}.`;
  }
  if (field.enum && !field.enum.includes(text))
    return `must be one of ${joinFirst(field.enum, 40)}.${didYouMean(text, field.enum)}`;
  if (outside(Array.from(text).length, field.minLength, field.maxLength))
    return `must be ${rangeInWords(field.minLength, field.maxLength)} characters long.`;
  return field.keys && keyObjection(text, field.keys, /pass|secret|token|key|ticket/i.test(name));
}
