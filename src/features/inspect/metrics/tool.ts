import * as z from 'zod';
import { defineReading } from '../../../toolkit/definition.ts';
import { identifier, manyGuests, momentOf } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { METRICS } from './history.ts';
import { readMetrics } from './metrics.ts';
import { PRIVILEGES } from './privileges.ts';
import { view } from './view.ts';

export const metricsTool = defineReading({
  name: 'pve_metrics',
  title: 'Show load over time',
  description:
    'Load history: mean, p95, peak and change from the period before. A series for one guest or node; ranks a selector, or by default the nodes. For load now use pve_list.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)} or ${inWords(PRIVILEGES.nodes)}.`,
  parameters: {
    vmid: manyGuests.optional(),
    node: identifier('This node'),
    since: z.string().optional().describe('e.g. 7d (24h)'),
    sort: z.enum(METRICS).optional().describe('Rank by (cpu)'),
  },
  read: async ({ since = '24h', sort = 'cpu', ...query }, call) => ({
    fields: await readMetrics(call, { ...query, sort, since: momentOf(call, since) }),
  }),
  view,
});
