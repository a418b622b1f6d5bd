// A figure is `{ name, value, unit, atMost, atLeast, detail }`. Without a value, its detail says why it was not taken.

export function misses({ value, atMost = Infinity, atLeast = -Infinity }) {
  return value !== undefined && !(value <= atMost && value >= atLeast);
}

export function rounded(value) {
  return Math.abs(value) >= 100 ? Math.round(value).toLocaleString('en') : String(Number(value.toPrecision(3)));
}

function rowOf(figure) {
  const { name, value, unit, atMost, atLeast, detail = '' } = figure;
  const show = (number) => [rounded(number), unit].filter(Boolean).join(' ');
  const target = atMost === undefined ? (atLeast === undefined ? '' : `≥ ${show(atLeast)}`) : `≤ ${show(atMost)}`;
  if (value === undefined) return [name, '', target, 'skipped', detail];
  return [name, show(value), target, target && (misses(figure) ? 'MISS' : 'holds'), detail];
}

/** In Markdown, with the columns aligned for a terminal. */
export function tableOf(figures) {
  const head = ['Measure', 'Figure', 'Target', 'Verdict', 'From'];
  const rows = figures.map(rowOf);
  const widths = head.map((_, at) =>
    at === head.length - 1 ? 4 : Math.max(...[head, ...rows].map((row) => row[at].length)),
  );
  return [head, widths.map((width) => '-'.repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, at) => cell.padEnd(widths[at])).join(' | ')} |`)
    .join('\n');
}
