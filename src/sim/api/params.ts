import type { RawParams } from '../common/decode.ts';
import { rejectParams } from '../common/errors.ts';
import { parseProperties } from '../model/property-string.ts';
import type { Version } from '../model/roles.ts';
import { FORMATS, type Format } from './formats.ts';

const UNKNOWN = 'property is not defined in schema and the schema does not allow additional properties';

interface Rules {
  format?: Format;
  /** The keys of a property string. A value without a key belongs to the first. */
  keys?: readonly string[];
  enum?: readonly string[];
  pattern?: string;
  minimum?: number;
  maximum?: number;
  maxLength?: number;
  requires?: string;
  /** The first version that has this parameter. */
  since?: Version;
}

/** One parameter, in the vocabulary of Proxmox's schema. `T` is what the handler receives. */
export interface Param<T = unknown> extends Rules {
  type: 'string' | 'integer' | 'number' | 'boolean' | 'array';
  optional: boolean;
  /** Never set; it only carries `T`. */
  parsed?: T;
}

/** A name such as `net[n]` stands for `net0`, `net1` and so on. */
export type Params = Record<string, Param>;
export type Parsed<P extends Params> = { [K in keyof P]: P[K] extends Param<infer T> ? T : never };

export function text(rules: Rules = {}): Param<string | undefined> {
  return { type: 'string', optional: true, ...rules };
}

export function oneOf<const T extends string>(...values: T[]): Param<T | undefined> {
  return { type: 'string', optional: true, enum: values };
}

export function integer(rules: Rules = {}): Param<number | undefined> {
  return { type: 'integer', optional: true, ...rules };
}

export function decimal(rules: Rules = {}): Param<number | undefined> {
  return { type: 'number', optional: true, ...rules };
}

export function flag(rules: Rules = {}): Param<boolean | undefined> {
  return { type: 'boolean', optional: true, ...rules };
}

export function textArray(): Param<string[] | undefined> {
  return { type: 'array', optional: true };
}

export function required<T>(param: Param<T | undefined>): Param<T> {
  return { ...param, optional: false, parsed: undefined };
}

export const vmidParam = integer({ format: 'pve-vmid', minimum: 100, maximum: 999_999_999 });
export const nodeParam = text({ format: 'pve-node' });
export const storageParam = text({ format: 'pve-storage-id' });
export const snapshotParam = text({ format: 'pve-configid', maxLength: 40 });

export function findParam(params: Params, name: string, version: Version): Param | undefined {
  const key = [name, name.replace(/(?<=[a-z])(0|[1-9]\d*)$/, '[n]')].find((key) => Object.hasOwn(params, key));
  const param = key === undefined || name.endsWith('[n]') ? undefined : params[key];
  return param && (param.since ?? version) <= version ? param : undefined;
}

/** Checks and converts a request's parameters, reporting all that are wrong at once. JSON `null` passes as `undefined`. */
export function parseParams(params: Params, raw: RawParams, version: Version): Record<string, unknown> {
  const errors = new Map<string, string>();
  const parsed: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(raw)) {
    const param = findParam(params, name, version);
    const complaint = param ? complaintAbout(name, param, value) : UNKNOWN;
    if (complaint) errors.set(name, complaint);
    else if (param) parsed[name] = value === null ? undefined : convert(param, value);
    if (param?.requires && raw[param.requires] === undefined) {
      errors.set(param.requires, `missing property required by '${name}'`);
    }
  }
  for (const [name, { optional }] of Object.entries(params)) {
    if (!optional && (raw[name] ?? null) === null) errors.set(name, 'property is missing and it is not optional');
  }
  if (errors.size) rejectParams(Object.fromEntries(errors));
  return parsed;
}

function scalarText(value: unknown): string | undefined {
  if (typeof value === 'boolean') return value ? '1' : '0';
  return typeof value === 'string' || typeof value === 'number' ? String(value) : undefined;
}

function convert({ type }: Param, value: unknown): unknown {
  if (type === 'array') return [value].flat().map(scalarText);
  const scalar = scalarText(value);
  if (type === 'boolean') return scalar === '1';
  return type === 'string' ? scalar : Number(scalar);
}

const SHAPES = {
  string: /^/,
  integer: /^[+-]?\d+$/,
  number: /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i,
  boolean: /^[01]$/,
};

function complaintAbout(name: string, param: Param, value: unknown): string | undefined {
  if (value === null) return undefined;
  if (param.type === 'array') {
    return [value].flat().every((item) => scalarText(item) !== undefined) ? undefined : "type check ('array') failed";
  }
  const scalar = scalarText(value);
  if (scalar === undefined)
    return `type check ('${param.type}') failed - got ${Array.isArray(value) ? 'ARRAY' : 'HASH'}`;
  if (param.type === 'integer' && typeof value === 'boolean')
    return "type check ('integer') failed - got JSON::PP::Boolean";
  if (!SHAPES[param.type].test(scalar)) return `type check ('${param.type}') failed - got '${scalar}'`;
  const badFormat = param.format && FORMATS[param.format](scalar);
  if (badFormat) return `invalid format - ${badFormat}\n`;
  const { keys, pattern, minimum, maximum, maxLength } = param;
  const badKey = keys && Object.keys(parseProperties(scalar, keys[0])).find((key) => !keys.includes(key));
  if (badKey) return `invalid format - format error\n${name}.${badKey}: ${UNKNOWN}\n`;
  if (param.enum && !param.enum.includes(scalar)) {
    return `value '${scalar}' does not have a value in the enumeration '${param.enum.join(', ')}'`;
  }
  if (pattern && !new RegExp(`^(?:${pattern})$`).test(scalar)) return 'value does not match the regex pattern';
  if (maxLength !== undefined && Array.from(scalar).length > maxLength) {
    return `value may only be ${maxLength} characters long`;
  }
  if (minimum !== undefined && Number(scalar) < minimum) return `value must have a minimum value of ${minimum}`;
  if (maximum !== undefined && Number(scalar) > maximum) return `value must have a maximum value of ${maximum}`;
  return undefined;
}
