import * as z from 'zod';
import { requireSchema } from '../../../cluster/schema/load.ts';
import { METHODS } from '../../../pve/request.ts';
import { opening } from '../../../pve/schema/prose.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { defineView } from '../../../toolkit/view.ts';
import { describeEndpoints, type EndpointDescription, endpointDescription, type Parameter } from './describe.ts';

/** A shorter description says nothing. */
const LEAST_PROSE = 30;

function parameterLines(parameter: Parameter, indent = ''): string[] {
  const { name, type, required, requires, description, keys = [] } = parameter;
  const facts = [type, parameter.default && `default ${parameter.default}`, requires && `needs ${requires}`];
  return [
    `${indent}${name}${required ? '*' : ''}: ${facts.filter(Boolean).join('; ')}${description ? `. ${description}` : ''}`,
    ...keys.flatMap((key) => parameterLines(key, `${indent}  `)),
  ];
}

function endpointText(endpoint: EndpointDescription): string {
  const { method, path, description, privileges, effects, parameters, returns } = endpoint;
  return [
    `${method} ${path}`,
    description,
    `privileges: ${privileges}`,
    `effects: ${effects.join(', ')}${method === 'GET' ? '' : ' (parameters can add more)'}`,
    parameters.length > 0 ? 'parameters (* required):' : 'parameters: none outside the path',
    ...parameters.flatMap((parameter) => parameterLines(parameter, '  ')),
    returns && `returns: ${returns}`,
  ]
    .filter(Boolean)
    .join('\n');
}

/** Descriptions go first, then types; every name stays. */
function shortened(parameter: Parameter, room: number): Parameter {
  const { name, type, required, description, keys } = parameter;
  const shortKeys = keys?.map((key) => shortened(key, room));
  if (room < LEAST_PROSE) return { name, required, type: opening(type, room * 4 + 8), keys: shortKeys };
  return { ...parameter, description: description && opening(description, room), keys: shortKeys };
}

const view = defineView(z.object({ endpoints: z.array(endpointDescription) }), {
  text: ({ endpoints }) => endpoints.map(endpointText).join('\n\n'),
  shrink({ endpoints }, room) {
    const kept = endpoints.map((endpoint) => ({
      ...endpoint,
      parameters: endpoint.parameters.map((parameter) => shortened(parameter, room)),
    }));
    const whole = kept.map(endpointText).join() === endpoints.map(endpointText).join();
    const narrower = endpoints.length > 1 ? 'method or param' : 'param';
    return {
      kept: { endpoints: kept },
      note: whole ? undefined : `details were cut to fit. Give ${narrower} for more.`,
    };
  },
});

export const apiDescribeTool = defineReading({
  name: 'pve_api_describe',
  title: 'Describe an API endpoint',
  description:
    "An endpoint's parameters, privileges, effects and result. Find paths with pve_api_search. Needs no privilege.",
  parameters: {
    path: z.string().trim().describe('Template or real path'),
    method: z.enum(METHODS).optional().describe('Default all'),
    param: z.string().trim().optional().describe('One parameter in full'),
  },
  async read({ path, method, param }, call) {
    const bare = path.replace(/^\/?api2\/json(?=\/)|\?.*$/gs, '');
    return { fields: { endpoints: describeEndpoints(await requireSchema(call), bare, method, param) } };
  },
  view,
});
