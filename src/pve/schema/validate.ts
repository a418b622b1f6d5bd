import { Failure } from '../../core/errors.ts';
import { didYouMean, joinFirst, plural, quote } from '../../core/text.ts';
import type { ApiRequest, Params } from '../request.ts';
import { type Endpoint, type Fields, fieldNamed, type Schema } from './model.ts';
import { endpointAt, routeOf } from './route.ts';
import { placeholderOf } from './template.ts';
import { repaired, valueObjection } from './values.ts';

const MAX_PROBLEMS = 8;

/** Says that `name` is none of `parameters`, and which one may be meant. */
export function unknownParameter(name: string, parameters: Fields): string {
  const index = Number(/\d{1,3}$/.exec(name)?.[0] ?? 0);
  const names = Object.keys(parameters).map((known) => known.replace('[n]', String(index)));
  const all = names.length > 0 ? ` It takes ${joinFirst(names, 20)}.` : ' It takes none.';
  return `${quote(name)} is not a parameter.${didYouMean(name, names) || all}`;
}

function pathProblems({ parameters }: Endpoint, values: Record<string, string>, params: Params): string[] {
  return Object.entries(values).flatMap(([name, value]) => {
    if (placeholderOf(value)) return `Put a value in place of ${value} in the path.`;
    if (params[name] !== undefined && String(params[name]) !== value)
      return `${name} is already in the path: leave it out.`;
    const objection = valueObjection(name, value, fieldNamed(parameters, name) ?? {});
    return objection ? `${name} in the path ${objection}` : [];
  });
}

function missingProblems({ parameters }: Endpoint, given: ReadonlySet<string>): string[] {
  return Object.entries(parameters).flatMap(([name, { required, requires }]) => {
    if (given.has(name)) return requires && !given.has(requires) ? `${name} also needs ${requires}.` : [];
    return required && !name.endsWith('[n]') ? `${name} is required.` : [];
  });
}

/** Narrows an endpoint to the variant that the request chooses, if it chooses one. */
function variantOf(endpoint: Endpoint, given: Params): Endpoint {
  const { by, parameters } = endpoint.variants ?? {};
  const value = String(by && given[by]);
  const chosen = parameters && Object.hasOwn(parameters, value) ? parameters[value] : undefined;
  return chosen ? { ...endpoint, parameters: chosen, path: `${endpoint.path} with ${by} ${value}` } : endpoint;
}

/** Gives the request with its values repaired, or fails with all that is wrong with it. */
export function validate(schema: Schema, request: ApiRequest): ApiRequest {
  const route = routeOf(schema, request.path, request.method);
  const endpoint = variantOf(endpointAt(schema, route, request.method), { ...request.params, ...route.values });
  const outsidePath = Object.fromEntries(
    Object.entries(endpoint.parameters).filter(([name]) => !Object.hasOwn(route.values, name)),
  );
  const problems = pathProblems(endpoint, route.values, request.params ?? {});
  const params = Object.entries(request.params ?? {}).flatMap(([name, given]): [string, Params[string]][] => {
    if (given === undefined) return [];
    if (Object.hasOwn(route.values, name)) return [[name, given]];
    const field = name.endsWith('[n]') ? undefined : fieldNamed(outsidePath, name);
    if (!field) {
      if (endpoint.closed) problems.push(unknownParameter(name, outsidePath));
      return [[name, given]];
    }
    const value = repaired(given, field);
    const objection = valueObjection(name, value, field);
    if (objection) problems.push(`${name} ${objection}`);
    return [[name, value]];
  });
  problems.push(...missingProblems(endpoint, new Set([...Object.keys(route.values), ...params.map(([name]) => name)])));
  if (problems.length === 0) return request.params ? { ...request, params: Object.fromEntries(params) } : request;
  const rest = problems.length - MAX_PROBLEMS;
  const shown = [...problems.slice(0, MAX_PROBLEMS), ...(rest > 0 ? [`And ${plural(rest, 'more problem')}.`] : [])];
  throw new Failure(
    'invalid_input',
    `${endpoint.method} ${endpoint.path} was not sent. ${shown.join(' ')} pve_api_describe lists its parameters.`,
  );
}
