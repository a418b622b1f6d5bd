/** The first and last of a run of numbers. */
export type Span = readonly [first: bigint, last: bigint];

/** A set of addresses, ports or protocols, as sorted spans that neither touch nor overlap. */
export type Spans = readonly Span[];

export function span(first: bigint | number, last = first): Spans {
  return [[BigInt(first), BigInt(last)]];
}

export function union(sets: readonly Spans[]): Spans {
  const merged: [bigint, bigint][] = [];
  for (const [first, last] of sets.flat().sort(([a], [b]) => Number(a - b))) {
    const previous = merged.at(-1);
    if (!previous || first > previous[1] + 1n) merged.push([first, last]);
    else if (last > previous[1]) previous[1] = last;
  }
  return merged;
}

export function intersect(a: Spans, b: Spans): Spans {
  const shared: Span[] = [];
  for (let i = 0, j = 0, x = a[0], y = b[0]; x && y; x = a[i], y = b[j]) {
    const first = x[0] > y[0] ? x[0] : y[0];
    const last = x[1] < y[1] ? x[1] : y[1];
    if (first <= last) shared.push([first, last]);
    if (x[1] < y[1]) i++;
    else j++;
  }
  return shared;
}

export function subtract(from: Spans, removed: Spans): Spans {
  const gaps: Span[] = [];
  let next = 0n;
  for (const [first, last] of removed) {
    if (first > next) gaps.push([next, first - 1n]);
    next = last + 1n;
  }
  const end = from.at(-1)?.[1] ?? -1n;
  if (next <= end) gaps.push([next, end]);
  return intersect(from, gaps);
}

export function covers(outer: Spans, inner: Spans): boolean {
  return subtract(inner, outer).length === 0;
}
