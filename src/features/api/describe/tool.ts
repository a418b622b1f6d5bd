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
    "Describe one API endpoint from the cluster's own schema, without calling it: its parameters, privileges, effects and result. Use it before pve_api; if the path is unknown, use pve_api_search. `path` may hold placeholders or real values. Answers over 20,000 characters lose descriptions, and say so. Narrow them with `method`, or give `param` for one parameter in full with its sub-keys.",
  returns: 'One endpoint for each method. net[n] stands for net0, net1 and so on.',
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
