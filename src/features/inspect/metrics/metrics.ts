import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { askGuests, askNodes, fromNode, warnOfHiddenGuests } from '../../../cluster/gaps.ts';
import { guestSummary, summaryOf } from '../../../cluster/guest.ts';
import { findGuest, nothingFound } from '../../../cluster/guests/find-guest.ts';
import { watchingNodes } from '../../../cluster/node-watch.ts';
import { byField, type Row } from '../../../cluster/survey/rows.ts';
import { openScope } from '../../../cluster/survey/scope.ts';
import { Failure } from '../../../core/errors.ts';
import { isSelector } from '../../../core/selector.ts';
import { joinFirst, plural, quote } from '../../../core/text.ts';
import { formatTime } from '../../../core/units.ts';
import { type History, LONGEST_PERIOD, type Metric, readHistory, summary, type TimeSeries } from './history.ts';

/** Each guest costs up to three requests of up to 1,440 samples. */
const MOST_GUESTS = 200;
const MOST_ROWS = 25;
const MOST_CURVES = 6;

const rows = z.array(z.record(z.string(), z.unknown()));

/** One guest or node has `metrics` and `series`; several have `items` and `total`. */
export const metricsResult = guestSummary.partial().extend({
  since: z.string(),
  cpus: z.number().optional(),
  maxmem: z.number().optional(),
  metrics: z.record(z.string(), summary).optional(),
  series: rows.optional(),
  items: rows.optional(),
  total: z.int().optional(),
});

type MetricsResult = z.infer<typeof metricsResult>;
/** `curves` are of the one subject, or of the first `items`. */
type Fields = Omit<MetricsResult, 'since'> & { curves: TimeSeries[] };

/** What the dashboard draws. It holds numbers only, and a model never sees it. */
interface Chart {
  from: number;
  to: number;
  curves: TimeSeries[];
}

export interface MetricsQuery {
  vmid?: string;
  node?: string;
  /** Seconds since the epoch. */
  since: number;
  sort: Metric;
}

function one(context: Context, history: History): Fields {
  const { metrics, series, coverage } = history;
  if (coverage === 0) context.warn('Proxmox has no samples of this period: it was off, or did not report.');
  else if (coverage < 0.9)
    context.warn(`only ${Math.round(100 * coverage)}% of the period has samples; the figures are of that part.`);
  return { metrics, series: coverage > 0 ? series : [], curves: [history.curve()] };
}

function ranked(context: Context, histories: [Row, History][], sort: Metric): Fields {
  const empty = histories.filter(([, { coverage }]) => coverage === 0).map(([row]) => String(row.vmid ?? row.node));
  if (empty.length > 0) context.warn(`no samples of this period for ${joinFirst(empty)}: off, or not reporting.`);
  const items = histories.map(([subject, history]): [Row, History] => {
    const columns = Object.entries(history.metrics).flatMap(([metric, { mean, ...rest }]): [string, unknown][] => [
      [metric, mean],
      ...(['cpu', 'mem', sort].includes(metric) ? Object.entries(rest) : []).map(
        ([figure, value]): [string, unknown] => [`${metric}_${figure}`, value],
      ),
    ]);
    return [{ ...subject, ...Object.fromEntries(columns) }, history];
  });
  if (items.length > MOST_ROWS)
    context.warn(`these are the top ${MOST_ROWS} by ${sort}. Narrow the selector to see others.`);
  const order = byField(sort, true);
  const top = items.sort(([a], [b]) => order(a, b)).slice(0, MOST_ROWS);
  return { items: top.map(([row]) => row), curves: top.slice(0, MOST_CURVES).map(([, history]) => history.curve()) };
}

async function ofGuests(
  context: Context,
  select: string,
  { node, sort }: MetricsQuery,
  seconds: number,
): Promise<Fields> {
  const { inventory, guests: all } = await openScope(context, { select, node });
  if (all.length === 0) throw await nothingFound(context, inventory, `no guest matches ${quote(select)}.`);
  await warnOfHiddenGuests(context);
  const gauge = sort === 'mem' ? 'mem' : 'cpu';
  const busiest = new Set(
    all.toSorted((a, b) => (b.figures[gauge] ?? -1) - (a.figures[gauge] ?? -1)).slice(0, MOST_GUESTS),
  );
  if (busiest.size < all.length) {
    context.warn(
      `of ${plural(all.length, 'guest')}, only the ${MOST_GUESTS} with the most ${gauge} now were read. Narrow the selector for the others.`,
    );
  }
  const guests = all.filter((guest) => busiest.has(guest));
  const read = await askGuests(context, { inventory, guests }, 'metrics', (guest) =>
    readHistory(context, guest, seconds),
  );
  const histories = [...read].map(([guest, history]): [Row, History] => [summaryOf(guest), history]);
  return { ...ranked(context, histories, sort), total: all.length };
}

async function ofNodes(context: Context, { node, sort }: MetricsQuery, seconds: number): Promise<Fields> {
  const scope = await openScope(context, { node });
  const read = (name: string): Promise<History> => readHistory(context, name, seconds);
  if (!node) {
    const histories = [...(await askNodes(context, scope, 'metrics', read))].map(([name, history]): [Row, History] => [
      { node: name },
      history,
    ]);
    return { ...ranked(context, histories, sort), total: scope.inventory.nodes.length };
  }
  const history = await fromNode(scope.inventory, node, () => read(node));
  if (history instanceof Failure) throw history;
  const { maxcpu, maxmem } = scope.inventory.nodes.find((listed) => listed.node === node)?.figures ?? {};
  return { node, cpus: maxcpu, maxmem, ...one(context, history) };
}

async function ofGuest(context: Context, reference: string, seconds: number): Promise<Fields> {
  const { guest } = await findGuest(context, reference, { toShow: true });
  const history = await readHistory(context, guest, seconds);
  return { ...summaryOf(guest), cpus: guest.cpus, maxmem: guest.maxmem, ...one(context, history) };
}

export async function readMetrics(caller: Context, query: MetricsQuery): Promise<MetricsResult & { chart: Chart }> {
  const context = watchingNodes(caller);
  const { vmid, since } = query;
  const seconds = Math.floor(context.clock.now() / 1000) - since;
  if (seconds < 300 || seconds > LONGEST_PERIOD)
    throw new Failure(
      'invalid_input',
      'since must lie between 5m and 365d back: Proxmox keeps a sample a minute at best, for a year.',
    );
  const read = (): Promise<Fields> => {
    if (!vmid) return ofNodes(context, query, seconds);
    return isSelector(vmid) ? ofGuests(context, vmid, query, seconds) : ofGuest(context, vmid, seconds);
  };
  const { curves, ...fields } = await read();
  return { ...fields, since: formatTime(since * 1000), chart: { from: since, to: since + seconds, curves } };
}
