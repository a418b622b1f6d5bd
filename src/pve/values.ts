import * as z from 'zod';

// Perl does not tell numbers from strings, so the same field arrives as either.

export const numeric = z.union([
  z.number(),
  z
    .string()
    .regex(/^-?[\d.]+(e[-+]?\d+)?$/i)
    .transform(Number),
]);

export const text = z.union([z.string(), z.number().transform(String)]);

export const flag = z.union([z.boolean(), text.transform(isTrue)]);

/** A field that may be absent or null. */
export function maybe<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return schema
    .nullable()
    .transform((value) => value ?? undefined)
    .optional();
}

/**
 * A field that counts as absent when it is malformed, so that the rest still parses. Never use it for policy's inputs.
 */
export function lenient<T>(schema: z.ZodType<T>): z.ZodOptional<z.ZodType<T | undefined>> {
  return z.optional(schema).catch(undefined).optional();
}

export const figure = lenient(numeric);

export function textOr(fallback: string): z.ZodType<string> {
  return text.catch(fallback);
}

export function isTrue(value: string | number | undefined): boolean {
  return /^(1|on|yes|true)$/i.test(String(value));
}

/** Task logs and guest output come one code point per byte. */
export function bytesOf(latin1: string): Buffer {
  return Buffer.from(latin1, /[^\x00-\xff]/.test(latin1) ? 'utf8' : 'latin1');
}

export function splitList(list: string | undefined): string[] {
  return list?.split(/[;,\s\0]+/).filter(Boolean) ?? [];
}

/** A caller's value as Proxmox writes it. */
export function asText(value: string | number | boolean | undefined): string {
  return String(typeof value === 'boolean' ? Number(value) : (value ?? ''));
}
