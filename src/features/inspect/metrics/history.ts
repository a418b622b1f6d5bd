import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { formatTime } from '../../../core/units.ts';
import { getSamples, type Sample } from '../../../pve/api/metrics.ts';
import type { GuestAddress } from '../../../pve/request.ts';

const DAY = 86_400;
/** Proxmox's RRD archives, finest first, with the seconds that each covers on Proxmox VE 8 and 9. */
const TIMEFRAMES = Object.entries({ hour: 3600, day: DAY, week: 7 * DAY, month: 30 * DAY, year: 360 * DAY });
const SERIES_POINTS = 12;
const CURVE_POINTS = 180;

export const LONGEST_PERIOD = 365 * DAY;

/** `cpu` and `iowait` are percent, `mem` is bytes, and the others are bytes a second. */
export const METRICS = ['cpu', 'mem', 'iowait', 'netin', 'netout', 'diskread', 'diskwrite'] as const;

export type Metric = (typeof METRICS)[number];

/** `change` is the change in the mean since the period before, in percent. */
export const summary = z.object({ mean: z.number(), p95: z.number(), peak: z.number(), change: z.number().optional() });

/** The data of a chart. `time` is in seconds since the epoch, and each metric has a value or `null` for each time. */
export type TimeSeries = { time: number[] } & Partial<Record<Metric, (number | null)[]>>;

export interface History {
  /** A metric without samples is absent. */
  metrics: Partial<Record<Metric, z.infer<typeof summary>>>;
  series: ({ time: string } & Partial<Record<Metric, number>>)[];
  curve(): TimeSeries;
  /** The fraction of the period that has samples. */
  coverage: number;
}

function valuesOf(rows: readonly Sample[], metric: Metric): number[] {
  return rows.map((row) => row[metric]).filter((value) => value !== undefined);
}

function meanOf(values: readonly number[]): number | undefined {
  return values.length > 0 ? values.reduce((sum, value) => sum + value, 0) / values.length : undefined;
}

/** Proxmox gives shares as fractions. */
function scaleOf(metric: Metric): number {
  return metric === 'cpu' || metric === 'iowait' ? 100 : 1;
}

function inUnit(metric: Metric, value: number): number {
  return scaleOf(metric) === 100 ? Math.round(value * 1000) / 10 : Math.round(value);
}

/** Reduces the samples to at most `points` means, each dated by its first sample. */
function thin(rows: readonly Sample[], points: number): ({ time: number } & Partial<Record<Metric, number>>)[] {
  const size = Math.ceil(rows.length / points);
  return rows.flatMap(({ time }, index) => {
    if (index % size !== 0) return [];
    const means = METRICS.flatMap((metric) => {
      const mean = meanOf(valuesOf(rows.slice(index, index + size), metric));
      return mean === undefined ? [] : [[metric, mean] as const];
    });
    return { time, ...Object.fromEntries(means) };
  });
}

function seriesOf(rows: readonly Sample[]): History['series'] {
  return thin(rows, SERIES_POINTS).map((point) => {
    const means = METRICS.flatMap((metric) => {
      const mean = point[metric];
      return mean === undefined ? [] : [[metric, inUnit(metric, mean)] as const];
    });
    return { time: formatTime(point.time * 1000), ...Object.fromEntries(means) };
  });
}

function curveOf(rows: readonly Sample[]): TimeSeries {
  const points = thin(rows, CURVE_POINTS);
  const curve: TimeSeries = { time: points.map(({ time }) => time) };
  for (const metric of METRICS) {
    // These are more precise than the summary, so that an idle guest's line stays smooth.
    const values = points.map(({ [metric]: mean }) =>
      mean === undefined ? null : Number((mean * scaleOf(metric)).toPrecision(4)),
    );
    if (values.some((value) => value !== null)) curve[metric] = values;
  }
  return curve;
}

/** The last `seconds` of a guest, or of the node of that name. Gaps in the record are skipped, not read as 0. */
export async function readHistory(
  { api, clock }: Context,
  owner: GuestAddress | string,
  seconds: number,
): Promise<History> {
  const start = Math.floor(clock.now() / 1000) - seconds;
  const covering = (span: number): string => TIMEFRAMES.find(([, length]) => length >= span)?.[0] ?? 'year';
  const read = (timeframe: string, cf: string): Promise<Sample[]> => getSamples(api, owner, { timeframe, cf });
  // The preceding period is often only in a coarser archive.
  const [fine, coarse] = [covering(seconds), covering(2 * seconds)];
  const [averages, maxima, longer] = await Promise.all([
    read(fine, 'AVERAGE'),
    read(fine, 'MAX'),
    coarse === fine ? undefined : read(coarse, 'AVERAGE'),
  ]);
  const inPeriod = ({ time }: Sample): boolean => time > start;
  const [during, peaks] = [averages.filter(inPeriod), maxima.filter(inPeriod)];
  const before = (longer ?? averages).filter(({ time }) => time <= start && time > start - seconds);

  const metrics: History['metrics'] = {};
  for (const metric of METRICS) {
    const values = valuesOf(during, metric).sort((a, b) => a - b);
    const [mean, earlier] = [meanOf(values), meanOf(valuesOf(before, metric))];
    if (mean === undefined) continue;
    metrics[metric] = {
      mean: inUnit(metric, mean),
      p95: inUnit(metric, values[Math.ceil(0.95 * values.length) - 1] ?? mean),
      peak: inUnit(metric, Math.max(...values, ...valuesOf(peaks, metric))),
      change: earlier ? Math.round((100 * (mean - earlier)) / earlier) || 0 : undefined,
    };
  }
  return {
    metrics,
    series: seriesOf(during),
    curve: () => curveOf(during),
    coverage: valuesOf(during, 'cpu').length / Math.max(1, during.length),
  };
}
