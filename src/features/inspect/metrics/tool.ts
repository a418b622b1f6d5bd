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
    'Report the CPU, memory, disk and network load of guests or nodes over time: mean, p95, peak and change from the period before. Use it for trends; for load now use pve_list. One vmid or node gives a series of up to 12 points. A selector ranks the top 25 guests by sort, and with no vmid or node it ranks the nodes. Time without samples is skipped, not counted as zero.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)} or ${inWords(PRIVILEGES.nodes)}.`,
  parameters: {
    vmid: manyGuests.optional(),
    node: identifier('Node name.'),
    since: z.string().optional().describe('Period up to now, from 5m to 365d. Default: 24h.'),
    sort: z.enum(METRICS).optional().describe('Metric to rank by. Default: cpu.'),
  },
  read: async ({ since = '24h', sort = 'cpu', ...query }, call) => ({
    fields: await readMetrics(call, { ...query, sort, since: momentOf(call, since) }),
  }),
  view,
});
