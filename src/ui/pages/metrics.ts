import * as z from 'zod';
import { chart, type Line } from '../common/chart.ts';
import { type Child, fill, h } from '../common/dom.ts';
import { cores, count, joined, moment, shown, size, titleOf } from '../common/format.ts';
import { asyncContent, choices, mutedText, section, warningList } from '../common/parts.ts';
import { type Reading, type Row, row } from '../common/reading.ts';
import { table } from '../common/table.ts';
import { openerOf, type Page, type PageContext } from './page.ts';

const PERIODS = ['1h', '24h', '7d', '30d', '365d'];

/** The charts for one guest or node, with the metrics of each. */
const CHARTS = Object.entries({
  CPU: ['cpu', 'iowait'],
  Memory: ['mem'],
  Network: ['netin', 'netout'],
  Disk: ['diskread', 'diskwrite'],
});

const drawing = z.object({
  from: z.number(),
  to: z.number(),
  curves: z.array(z.object({ time: z.array(z.number()) }).catchall(z.array(z.number().nullable()))),
});

const history = z.object({
  vmid: z.number().optional(),
  name: z.string().optional(),
  node: z.string().optional(),
  since: z.string(),
  cpus: z.number().optional(),
  maxmem: z.number().optional(),
  metrics: z.record(z.string(), row).default({}),
  items: z.array(row).optional(),
  total: z.number().optional(),
});

function lineOf(name: string, curve: z.infer<typeof drawing>['curves'][number], metric: string): Line {
  return { name, time: curve.time, values: curve[metric] ?? [] };
}

/** One subject has a chart for each kind of load. Several are compared by CPU, memory and what they are ranked by. */
function charts({ result, args, chart: data }: Reading): Child {
  if (data === undefined) return mutedText('This host did not pass on the data for the charts.');
  const { curves, ...period } = drawing.parse(data);
  const { items } = history.parse(result);
  const nameOf = ({ name, vmid, node }: Row = {}): string => shown('', name ?? vmid ?? node);
  const sort = (typeof args.sort === 'string' && args.sort.trim().toLowerCase()) || 'cpu';
  const compared = new Set(['cpu', 'mem', sort]);
  const top = items && curves.length < items.length && `top ${curves.length} by ${titleOf(sort)}`;
  const groups = items
    ? [...compared].map((metric): [string, string[]] => [joined(titleOf(metric), top), [metric]])
    : CHARTS;
  const figures = groups.flatMap(([title, metrics]) => {
    const lines = items
      ? curves.map((curve, rank) => lineOf(nameOf(items[rank]), curve, metrics[0] ?? ''))
      : curves.flatMap((curve) =>
          metrics.flatMap((metric) => (curve[metric] ? lineOf(titleOf(metric), curve, metric) : [])),
        );
    return lines.some(({ values }) => values.length > 0) ? chart(title, metrics[0] ?? '', lines, period) : [];
  });
  if (figures.length === 0) return h('div', { class: 'card empty' }, mutedText('No samples in this period.'));
  return h('div', { class: 'charts' }, figures);
}

function summaryTable(metrics: Record<string, Row>): Child {
  const figures = Object.entries({ mean: 'Mean', p95: 'p95', peak: 'Peak', change: 'Change' });
  const rows = Object.entries(metrics).map(([metric, values]) =>
    h(
      'tr',
      {},
      h('th', { scope: 'row' }, titleOf(metric)),
      figures.map(([key]) => h('td', { class: 'number' }, shown(key === 'change' ? '_change' : metric, values[key]))),
    ),
  );
  const headers = figures.map(([, title]) => h('th', { scope: 'col', class: 'number' }, title));
  const head = h('thead', {}, h('tr', {}, h('td'), headers));
  const summary = h('table', { 'aria-label': 'Summary' }, head, h('tbody', {}, rows));
  return rows.length > 0 ? h('div', { class: 'card scroll' }, summary) : mutedText('No figures.');
}

/** Draws `given` or else fetches the metrics, and fetches them again when the user picks another period. */
function overPeriods(args: Row, context: PageContext, draw: (reading: Reading) => Child, given?: Reading): Child {
  const { read } = context;
  if (!read) return given && section('Load', draw(given));
  const place = h('div', { class: 'stack' });
  const show = (since: string): void => {
    // Keeps the page from jumping while the next period loads.
    place.style.minHeight = `${place.offsetHeight}px`;
    const load = async (): Promise<Child> => {
      const reading = await read({ tool: 'pve_metrics', args: { ...args, since } }).finally(() => {
        place.style.minHeight = '';
      });
      return draw(reading);
    };
    fill(place, asyncContent('the load history', load));
  };
  const first = context.since ?? (typeof args.since === 'string' && args.since ? args.since : '24h');
  if (given && !context.since) fill(place, draw(given));
  else show(first);
  const picker = choices(
    'Period',
    PERIODS.map((period) => [period, period]),
    first,
    (since) => {
      context.since = since;
      show(since);
    },
  );
  return h('section', { 'aria-label': 'Load' }, h('header', {}, h('h2', {}, 'Load'), picker), place);
}

/** The charts of a guest, a node or all nodes, as part of another page. */
export function loadSection(args: Row, context: PageContext): Child {
  return overPeriods(args, context, (reading) => [warningList(reading.warnings), charts(reading)]);
}

export function metricsPage(first: Reading, context: PageContext): Page {
  const draw = (reading: Reading): Child => {
    const { since, metrics, items, total = 0 } = history.parse(reading.result);
    const opener = (item: Row): (() => void) | undefined => openerOf(item, reading.args, context);
    const part = items && items.length < total ? `, for ${count(items.length)} of ${count(total)}` : '';
    return [
      warningList(reading.warnings),
      charts(reading),
      h('h2', { class: 'apart' }, `${items ? 'Means' : 'Summary'} since ${moment(Date.parse(since))}${part}`),
      items?.length ? table({ name: 'means', rows: items, chosen: context.table, opener }) : summaryTable(metrics),
      h('small', {}, 'A change is that of the mean, against the period before.'),
    ];
  };
  const { vmid, name, node, cpus, maxmem, items } = history.parse(first.result);
  const { vmid: selector, cluster } = first.args;
  return {
    title: items ? (selector ? 'Busiest guests' : 'Nodes') : (name ?? String(vmid ?? node)),
    subtitle: items
      ? joined(typeof selector === 'string' && selector, typeof cluster === 'string' && cluster)
      : joined(
          vmid === undefined ? 'Node' : `Guest ${vmid} on ${node}`,
          typeof cluster === 'string' && cluster,
          cores(cpus),
          maxmem !== undefined && `${size(maxmem)} of memory`,
        ),
    body: overPeriods(first.args, context, draw, first),
  };
}
