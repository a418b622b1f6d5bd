import * as z from 'zod';

/** A value that a job keeps in its record. The name is stored, so changing it would break the resumption of old jobs. */
export interface Slot<T> {
  readonly name: string;
  readonly schema: z.ZodType<T>;
}

/** A value that is too large for the record, and is kept in a file beside it. All parts of a job share these. */
export interface FileSlot<T> {
  readonly file: string;
  readonly schema: z.ZodType<T>;
}

export function slot<T>(name: string, schema: z.ZodType<T>): Slot<T> {
  return { name, schema };
}

/** A slot for a yes or no, most often that a step is done. */
export function flagSlot(name: string): Slot<boolean> {
  return slot(name, z.boolean());
}

export function fileSlot<T>(file: string, schema: z.ZodType<T>): FileSlot<T> {
  return { file, schema };
}

/** Prefixes a slot's name with one part of a job, such as one guest's. */
export function slotIn<T>(part: string, { name, schema }: Slot<T>): Slot<T> {
  return slot(`${part}/${name}`, schema);
}
