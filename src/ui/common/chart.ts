import { fill, h, svg } from './dom.ts';
import { moment, shown } from './format.ts';

export interface Line {
  name: string;
  /** Seconds since the epoch, rising. */
  time: readonly number[];
  /** `null` is a gap in the record. */
  values: readonly (number | null)[];
}

export interface Period {
  from: number;
  to: number;
}

/** A round number at or above `most` whose half is round too. Bytes are round in their own unit. */
function ceilingOf(most: number, inBytes: boolean): number {
  const unit = inBytes ? 1024 ** Math.floor(Math.log2(Math.max(1, most)) / 10) : 1;
  const value = Math.max(1, most / unit);
  const decade = 10 ** Math.floor(Math.log10(value));
  const round = decade * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((step) => step * decade >= value) ?? 10);
  return unit * (inBytes && round === 1000 ? 1024 : round);
}

/** The line breaks at a gap, and `h0` draws a dot for an isolated sample. */
function pathOf({ time, values }: Line, x: (time: number) => number, y: (value: number) => number): string {
  return values
    .map((value, index) => {
      if (value === null) return '';
      const point = `${x(time[index] ?? 0).toFixed(2)} ${y(value).toFixed(2)}`;
      return typeof values[index - 1] === 'number' ? `L${point}` : `M${point}h0`;
    })
    .join('');
}

function nearestIndex(times: readonly number[], time: number): number {
  const distances = times.map((candidate) => Math.abs(candidate - time));
  return distances.indexOf(Math.min(...distances));
}

/** Lines of one `metric`, from zero up. The pointer and the arrow keys read values off it. */
export function chart(title: string, metric: string, lines: readonly Line[], { from, to }: Period): HTMLElement {
  const most = Math.max(...lines.flatMap(({ values }) => values.map((value) => value ?? 0)));
  const top = ceilingOf(most, metric !== 'cpu' && metric !== 'iowait');
  const x = (time: number): number => (100 * (time - from)) / (to - from);
  const y = (value: number): number => 100 - (100 * value) / top;
  const times = lines[0]?.time ?? [];

  const when = h('span', { class: 'when' });
  const legend = h('ul', { class: 'legend' });
  const cursor = h('div', { class: 'cursor' });
  let at = times.length - 1;
  const point = (index: number): void => {
    at = Math.max(0, Math.min(times.length - 1, index));
    const time = times[at] ?? to;
    const readings = lines.map((line) => {
      const value = line.values[nearestIndex(line.time, time)] ?? undefined;
      return { name: line.name, text: value === undefined ? 'no sample' : shown(metric, value) };
    });
    cursor.style.left = `${x(time)}%`;
    fill(when, moment(time * 1000));
    fill(
      legend,
      readings.map(({ name, text }, series) => h('li', { class: `series-${series}` }, name, h('strong', {}, text))),
    );
    plot.ariaValueNow = String(at);
    plot.ariaValueText = [when.textContent, ...readings.map(({ name, text }) => `${name} ${text}`)].join(', ');
  };
  const plot = h(
    'div',
    {
      class: 'plot',
      tabindex: 0,
      role: 'slider',
      'aria-label': `${title} over time`,
      'aria-valuemax': times.length - 1,
      pointermove({ clientX }: PointerEvent) {
        const { left, width } = plot.getBoundingClientRect();
        point(nearestIndex(times, from + ((clientX - left) / width) * (to - from)));
      },
      pointerleave: () => point(Infinity),
      keydown(event: KeyboardEvent) {
        const steps = { ArrowLeft: -1, ArrowRight: 1, PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity };
        const step = new Map(Object.entries(steps)).get(event.key);
        if (step === undefined) return;
        event.preventDefault();
        point(at + step);
      },
    },
    svg(
      'svg',
      { viewBox: '0 0 100 100', preserveAspectRatio: 'none', 'aria-hidden': 'true' },
      svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }),
      lines.map((line, series) => svg('path', { class: `line series-${series}`, d: pathOf(line, x, y) })).reverse(),
    ),
    cursor,
  );
  point(at);

  const axis = (name: string, labels: string[]): HTMLElement =>
    h(
      'div',
      { class: name, 'aria-hidden': 'true' },
      labels.map((label) => h('span', {}, label)),
    );
  const tick = (time: number, index: number): string =>
    moment(time * 1000, to - from > 72 * 3600 ? 'day' : index === 0 || to - from > 86_400 ? 'both' : 'time');
  return h(
    'figure',
    { class: 'chart' },
    h('figcaption', {}, h('h3', {}, title), when),
    axis('y-axis', [shown(metric, top), shown(metric, top / 2), '0']),
    plot,
    axis('x-axis', [from, (from + to) / 2, to].map(tick)),
    legend,
  );
}
