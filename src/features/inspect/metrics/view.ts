import { guestSummary } from '../../../cluster/guest.ts';
import type { Row } from '../../../cluster/survey/rows.ts';
import { hint } from '../../../toolkit/blocks.ts';
import { cell, guestLine, table } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';
import { metricsResult } from './metrics.ts';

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

const CHANGE = 'change compares the mean with that of the period before.';

export const view = defineView(metricsResult, {
  blocks({ cpus, maxmem, since, metrics = {}, series = [], items, total, ...of }) {
    if (items) {
      const rows = items.map((row) => withUnits(row, (column) => column.split('_')));
      return [
        `averages since ${since}, for ${rows.length} of ${total}`,
        ...(rows.length > 0 ? [table(rows), hint(`A plain metric is the mean, and ${CHANGE}`)] : []),
      ];
    }
    const { data: guest } = guestSummary.safeParse(of);
    const subject = guest ? guestLine(guest) : `node ${of.node}`;
    const summaries = Object.entries(metrics).map(([metric, figures]) =>
      withUnits({ metric, ...figures }, (column) => [metric, column]),
    );
    const tables = [summaries, series].filter((rows) => rows.length > 0).map(table);
    return [
      `${subject}, ${cell('cpus', cpus)} cpus, ${cell('maxmem', maxmem)} memory, since ${since}`,
      ...tables,
      ...(summaries.length > 0 ? [hint(CHANGE)] : []),
    ];
  },
});
