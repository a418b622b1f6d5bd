import * as z from 'zod';
import { opening } from '../../../pve/schema/prose.ts';
import { defineView } from '../../../toolkit/view.ts';
import { type EndpointDescription, endpointDescription, type Parameter } from './describe.ts';

/** A description shorter than this is useless, so it is dropped. */
const LEAST_PROSE = 30;

function parameterLines(parameter: Parameter, indent = ''): string[] {
  const { name, type, required, requires, description, keys = [] } = parameter;
  const facts = [type, parameter.default && `default ${parameter.default}`, requires && `needs ${requires}`];
  return [
    `${indent}${name}${required ? '*' : ''}: ${facts.filter(Boolean).join('; ')}${description ? `. ${description}` : ''}`,
    ...keys.flatMap((key) => parameterLines(key, `${indent}  `)),
  ];
}

function endpointLines(endpoint: EndpointDescription): string[] {
  const { method, path, description, privileges, effects, parameters, returns } = endpoint;
  return [
    `${method} ${path}`,
    description,
    `privileges: ${privileges}`,
    `effects: ${effects.join(', ')}${method === 'GET' ? '' : ' (parameters can add more)'}`,
    parameters.length > 0 ? 'parameters (* required):' : 'parameters: none outside the path',
    ...parameters.flatMap((parameter) => parameterLines(parameter, '  ')),
    returns && `returns: ${returns}`,
  ].flatMap((line) => line || []);
}

/** Descriptions are shortened first, then types. Every name is kept. */
function shortened(parameter: Parameter, room: number): Parameter {
  const { name, type, required, description, keys } = parameter;
  const shortKeys = keys?.map((key) => shortened(key, room));
  if (room < LEAST_PROSE) return { name, required, type: opening(type, room * 4 + 8), keys: shortKeys };
  return { ...parameter, description: description && opening(description, room), keys: shortKeys };
}

export const view = defineView(z.object({ endpoints: z.array(endpointDescription) }), {
  blocks: ({ endpoints }) => endpoints.flatMap((endpoint) => ['', ...endpointLines(endpoint)]).slice(1),
  shrink({ endpoints }, room) {
    const kept = endpoints.map((endpoint) => ({
      ...endpoint,
      parameters: endpoint.parameters.map((parameter) => shortened(parameter, room)),
    }));
    const whole = kept.flatMap(endpointLines).join('\n') === endpoints.flatMap(endpointLines).join('\n');
    const narrower = endpoints.length > 1 ? 'method or param' : 'param';
    return {
      kept: { endpoints: kept },
      note: whole ? undefined : `details were cut to fit. Give ${narrower} for more.`,
    };
  },
});
