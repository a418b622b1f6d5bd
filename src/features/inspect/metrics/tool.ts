import * as z from 'zod';
import { defineReading } from '../../../toolkit/definition.ts';
import { guestReference, identifier, momentOf } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { METRICS } from './history.ts';
import { readMetrics } from './metrics.ts';
import { PRIVILEGES } from './privileges.ts';
import { view } from './view.ts';

export const metricsTool = defineReading({
  name: 'pve_metrics',
  title: 'Show load over time',
  description:
    'Report the CPU, memory, disk and network load of guests or nodes: mean, p95, peak and change from the period before. Use it for trends; for current load use pve_list. The period always ends now; longer ones have coarser samples, from a minute to a week. One `vmid` or `node` gives a series. A selector ranks the top 25 guests by the mean of `sort`, within `node` if given. Omit both to rank nodes.',
  returns:
    'cpu, iowait and change are percent, mem is bytes, and the rest are bytes a second. `series` has up to 12 means. Time without samples is skipped.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)} (nodes: ${inWords(PRIVILEGES.nodes)}).`,
  parameters: {
    vmid: guestReference.optional().describe('Guest id, name or selector (`tag:web`).'),
    node: identifier('Node name.'),
    since: z.string().optional().describe('Period, from 5m to 365d. Default: 24h.'),
    sort: z.enum(METRICS).optional().describe('Metric to rank by. Default: cpu.'),
  },
  read: async ({ since = '24h', sort = 'cpu', ...query }, call) => ({
    fields: await readMetrics(call, { ...query, sort, since: momentOf(call, since) }),
  }),
  view,
});
