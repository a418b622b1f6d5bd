import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { segmentsOf } from '../canonical.ts';
import type { Method } from '../request.ts';
import type { Endpoint, Schema } from './model.ts';
import { nearestPath } from './nearest-path.ts';
import { partsOf, placeholderOf, spansSlashes } from './template.ts';

/** A path that has been matched to a template of the schema. */
export interface Route {
  template: string;
  /** Has one endpoint for each method. */
  endpoints: Endpoint[];
  /** What the path gives for each placeholder. */
  values: Record<string, string>;
}

function valuesIn(template: string, segments: readonly string[]): Route['values'] | undefined {
  const parts = partsOf(template);
  const last = parts.length - 1;
  if (spansSlashes(parts[last]) ? segments.length < parts.length : segments.length !== parts.length) return undefined;
  const values: [string, string][] = [];
  for (const [index, part] of parts.entries()) {
    const given = segments.slice(index, index === last ? undefined : index + 1).join('/');
    const name = placeholderOf(part);
    if (name !== undefined) values.push([name, given]);
    else if (part !== given) return undefined;
  }
  return Object.fromEntries(values);
}

/** Matches a path, or throws an error that suggests the nearest one. `method` only helps to choose that. */
export function routeOf(schema: Schema, path: string, method?: Method): Route {
  const segments = segmentsOf(path);
  const [match] = [...new Set(schema.map((endpoint) => endpoint.path))]
    .flatMap((template) => {
      const values = valuesIn(template, segments);
      return values ? [{ template, values }] : [];
    })
    // A fixed word wins over a placeholder.
    .sort((a, b) => Object.keys(a.values).length - Object.keys(b.values).length);
  if (match) return { ...match, endpoints: schema.filter((endpoint) => endpoint.path === match.template) };
  const near = nearestPath(schema, segments, method);
  throw new Failure(
    'invalid_input',
    `this Proxmox has no path ${quote(path)}.${near ? ` Did you mean ${near}?` : ''} pve_api_search finds endpoints.`,
  );
}

/** Returns the route's endpoint for a method, or throws an error that lists the methods that it takes. */
export function endpointAt(schema: Schema, { template, endpoints }: Route, method: Method): Endpoint {
  const endpoint = endpoints.find((candidate) => candidate.method === method);
  if (endpoint) return endpoint;
  const below = schema.find((other) => other.method === method && other.path.replace(/\/\{[^/]+\}$/, '') === template);
  const methods = endpoints.map((other) => other.method).join(', ');
  throw new Failure(
    'invalid_input',
    `${template} does not take ${method}. Use ${methods}${below ? `, or ${method} ${below.path}` : ''}.`,
  );
}
