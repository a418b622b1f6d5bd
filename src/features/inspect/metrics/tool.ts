import * as z from 'zod';
import { label } from '../../../cluster/guest.ts';
import type { Row } from '../../../cluster/survey/rows.ts';
import { defineReading } from '../../../toolkit/definition.ts';
import { cell, table } from '../../../toolkit/format.ts';
import { identifier, manyGuests, momentOf } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { METRICS } from './history.ts';
import { metricsResult, readMetrics } from './metrics.ts';

/** A metric's p95 and peak have its unit; its change is a signed percentage. */
function shown(metric: string, figure: string, value: unknown): string | undefined {
  if (value === undefined) return undefined;
  return figure === 'change' && typeof value === 'number' ? `${value < 0 ? '' : '+'}${value}%` : cell(metric, value);
}

function withUnits(row: Row, partsOf: (column: string) => string[]): Row {
  const cells = Object.entries(row).map(([column, value]) => {
    const [metric = '', figure = ''] = partsOf(column);
    return [column, shown(metric, figure, value)] as const;
  });
  return Object.fromEntries(cells);
}

const view = defineView(metricsResult, {
  text({ vmid, name, node, cpus, maxmem, since, metrics = {}, series = [], items, total }) {
    if (items) {
      const rows = items.map((row) => withUnits(row, (column) => column.split('_')));
      return `means since ${since}\n${rows.length > 0 ? `${table(rows)}\n` : ''}${rows.length} of ${total}`;
    }
    const subject = vmid === undefined ? `node ${node}` : label({ vmid, name });
    const summaries = Object.entries(metrics).map(([metric, figures]) =>
      withUnits({ metric, ...figures }, (column) => [metric, column]),
    );
    const tables = [summaries, series].filter((rows) => rows.length > 0).map(table);
    return [`${subject}, ${cell('cpus', cpus)} cpus, ${cell('maxmem', maxmem)} memory, since ${since}`, ...tables].join(
      '\n',
    );
  },
});

export const metricsTool = defineReading({
  name: 'pve_metrics',
  title: 'Show load over time',
  description:
    'Load history: mean, p95, peak and change from the period before. A series for one guest or node; ranks a selector, or by default the nodes. For load now use pve_list. Needs VM.Audit or Sys.Audit.',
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
