import * as z from 'zod';
import { requireSchema } from '../../../cluster/schema/load.ts';
import { METHODS } from '../../../pve/request.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { describeEndpoints } from './describe.ts';
import { view } from './view.ts';

export const apiDescribeTool = defineReading({
  name: 'pve_api_describe',
  title: 'Describe an API endpoint',
  description: "An endpoint's parameters, privileges, effects and result. Find paths with pve_api_search.",
  privileges: { main: {} },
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
