import * as z from 'zod';
import { Failure } from '../../../core/errors.ts';
import type { Effect } from '../../../core/policy.ts';
import { classify } from '../../../guard/effects.ts';
import type { Method } from '../../../pve/request.ts';
import { type Endpoint, type Field, fieldNamed, type Schema } from '../../../pve/schema/model.ts';
import { aliasInWords, opening, resultInWords, typeInWords } from '../../../pve/schema/prose.ts';
import { endpointAt, type Route, routeOf } from '../../../pve/schema/route.ts';
import { placeholderOf } from '../../../pve/schema/template.ts';
import { unknownParameter } from '../../../pve/schema/validate.ts';

/** The characters that all parameter descriptions of one answer may take, and the least and most for each. */
const PROSE = { total: 6000, least: 60, most: 400 };

const SAMPLES: Record<string, string> = { '{vmid}': '100', '{volume}': 'local:vm-100-disk-0', '{sid}': 'vm:100' };

const key = z.object({
  name: z.string(),
  type: z.string(),
  required: z.boolean().optional(),
  default: z.string().optional(),
  requires: z.string().optional(),
  description: z.string().optional(),
});
const parameter = key.extend({ keys: z.array(key).optional() });

export const endpointDescription = z.object({
  method: z.string(),
  path: z.string(),
  description: z.string(),
  privileges: z.string(),
  effects: z.array(z.string()),
  parameters: z.array(parameter),
  returns: z.string().optional(),
});

export type Parameter = z.infer<typeof parameter>;
export type EndpointDescription = z.infer<typeof endpointDescription>;

/** `room` limits the description's length. Without it, the parameter is given in full. */
function parameterOf(name: string, field: Field, room?: number): Parameter {
  const full = room === undefined;
  const keys = full ? (field.keys ?? field.items?.keys) : undefined;
  return {
    name,
    type: aliasInWords(name, field) ?? typeInWords(field, full),
    required: field.required,
    default: field.default && opening(field.default, room ?? Infinity),
    requires: field.requires,
    description: field.description && opening(field.description, room ?? Infinity),
    keys: keys && Object.entries(keys).map(([name, key]) => parameterOf(name, key)),
  };
}

function effectsAt({ method, path }: Endpoint, { values }: Route): Effect[] {
  const concrete = path.replace(/\{([\w-]+)\}/g, (placeholder, name: string) => {
    const value = values[name] ?? placeholder;
    return encodeURIComponent(placeholderOf(value) ? (SAMPLES[placeholder] ?? '0') : value);
  });
  return [...classify({ method, path: concrete }).effects];
}

function outlineOf(endpoint: Endpoint, route: Route): Omit<EndpointDescription, 'parameters'> {
  const { method, path, description, privileges, allowsTokens } = endpoint;
  return {
    method,
    path,
    description,
    privileges: allowsTokens ? privileges : `${privileges} API tokens are refused.`,
    effects: effectsAt(endpoint, route),
  };
}

function inBrief(endpoints: readonly Endpoint[], route: Route): EndpointDescription[] {
  const listed = ({ parameters }: Endpoint): [string, Field][] =>
    Object.entries(parameters)
      .filter(([name]) => !Object.hasOwn(route.values, name) || parameters[name]?.enum)
      .sort(([, a], [, b]) => Number(b.required ?? 0) - Number(a.required ?? 0));
  const share = Math.floor(PROSE.total / endpoints.flatMap(listed).length);
  const room = Math.min(PROSE.most, Math.max(PROSE.least, share));
  return endpoints.map((endpoint) => ({
    ...outlineOf(endpoint, route),
    parameters: listed(endpoint).map(([name, field]) => parameterOf(name, field, room)),
    returns: resultInWords(endpoint.returns),
  }));
}

function oneInFull(endpoints: readonly Endpoint[], route: Route, name: string): EndpointDescription[] {
  const found = endpoints.flatMap((endpoint) => {
    const field = fieldNamed(endpoint.parameters, name) ?? fieldNamed(endpoint.parameters, `${name}[n]`);
    return field ? [{ ...outlineOf(endpoint, route), parameters: [parameterOf(name, field)] }] : [];
  });
  // POST and PUT often take the very same parameter.
  const spelled = found.map(({ parameters }) => JSON.stringify(parameters));
  if (found.length > 0) return found.filter((_, index) => spelled.lastIndexOf(spelled[index] ?? '') === index);
  const all = Object.fromEntries(endpoints.flatMap(({ parameters }) => Object.entries(parameters)));
  throw new Failure('invalid_input', `for ${route.template}, ${unknownParameter(name, all)}`);
}

/** Describes one method of a path, or by default all. `path` is a template or has values in it. */
export function describeEndpoints(
  schema: Schema,
  path: string,
  method?: Method,
  param?: string,
): EndpointDescription[] {
  const route = routeOf(schema, path, method);
  const endpoints = method ? [endpointAt(schema, route, method)] : route.endpoints;
  return param ? oneInFull(endpoints, route, param) : inBrief(endpoints, route);
}
