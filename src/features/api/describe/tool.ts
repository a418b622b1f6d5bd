import * as z from 'zod';
import { requireSchema } from '../../../cluster/schema/load.ts';
import { METHODS } from '../../../pve/request.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { describeEndpoints } from './describe.ts';
import { view } from './view.ts';

export const apiDescribeTool = defineReading({
  name: 'pve_api_describe',
  title: 'Describe a Proxmox API endpoint',
  description:
    "Describe one API endpoint from the cluster's own schema, without calling it: its parameters, privileges, effects and result. Use it before pve_api; if the path is unknown, use pve_api_search. path may hold placeholders or real values. Long answers lose their descriptions, so narrow with method, or give param to see one parameter in full with its sub-keys.",
  privileges: { main: {} },
  parameters: {
    path: z.string().trim().describe('API path, such as /nodes/{node}/status.'),
    method: z.enum(METHODS).optional().describe('Default: all that the path has.'),
    param: z.string().trim().optional().describe('Parameter name, such as net0.'),
  },
  async read({ path, method, param }, call) {
    const bare = path.replace(/^\/?api2\/json(?=\/)|\?.*$/gs, '');
    return { fields: { endpoints: describeEndpoints(await requireSchema(call), bare, method, param) } };
  },
  view,
});
