import * as z from 'zod';

/** The portable part of JSON Schema, which every MCP host accepts. */
export interface JsonSchema {
  type?: string;
  description?: string;
  enum?: string[];
  minimum?: number;
  maximum?: number;
  minLength?: number;
  items?: JsonSchema;
  properties?: Record<string, JsonSchema>;
  required?: string[];
}

export interface ObjectSchema extends JsonSchema {
  type: 'object';
  properties: Record<string, JsonSchema>;
}

const derived = new WeakMap<z.ZodObject, ObjectSchema>();

/** The schema with its bounds, for repairing input and for the tool reference. */
export function fullSchema(schema: z.ZodObject): ObjectSchema {
  const full = derived.get(schema) ?? (z.toJSONSchema(schema, { io: 'input' }) as ObjectSchema);
  derived.set(schema, full);
  return full;
}

function mapProperties(
  { properties }: ObjectSchema,
  change: (property: JsonSchema) => JsonSchema,
): Record<string, JsonSchema> {
  return Object.fromEntries(Object.entries(properties).map(([name, property]) => [name, change(property)]));
}

/**
 * Leaves out bounds, because models pay for each token on every turn.
 * They are still enforced, and errors explain them.
 */
export function advertisedInput(schema: z.ZodObject): ObjectSchema {
  const lean = ({ type, description, enum: choices, items }: JsonSchema): JsonSchema => ({
    type,
    ...(choices && { enum: choices }),
    ...(items && { items: lean(items) }),
    ...(description && { description }),
  });
  const full = fullSchema(schema);
  return { type: 'object', properties: mapProperties(full, lean), ...(full.required && { required: full.required }) };
}

/** Names and types of the top level. Only `status` is required, since a running or planned call has other fields. */
export function advertisedOutput(fields: z.ZodObject, description?: string): ObjectSchema {
  const own = mapProperties(fullSchema(fields), ({ type, items }) => ({
    type,
    ...(items && { items: { type: items.type } }),
  }));
  const typed = Object.entries(own).filter(([, { type }]) => type);
  return {
    type: 'object',
    ...(description && { description }),
    properties: { status: { type: 'string' }, ...Object.fromEntries(typed) },
    required: ['status'],
  };
}
