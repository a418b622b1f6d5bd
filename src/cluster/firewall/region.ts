import { everyAddress, type Family } from './addresses.ts';
import { EVERY_PORT } from './ports.ts';
import { covers, intersect, type Spans, span, subtract } from './spans.ts';

const FIELDS = ['proto', 'dport', 'sport', 'dest', 'source'] as const;

export type Field = (typeof FIELDS)[number];

/** The packets of one IP version whose every field lies in the given set. */
export type Region = Readonly<Record<Field, Spans>>;

export function everyPacket(family: Family): Region {
  const addresses = everyAddress(family);
  return { proto: span(0, 255), dport: EVERY_PORT, sport: EVERY_PORT, dest: addresses, source: addresses };
}

/** Gives the packets that are in both, or `undefined` if there are none. */
export function overlap(region: Region, other: Partial<Region>): Region | undefined {
  const shared = { ...region };
  for (const field of FIELDS) {
    shared[field] = intersect(region[field], other[field] ?? region[field]);
    if (shared[field].length === 0) return undefined;
  }
  return shared;
}

/** Gives the packets of `regions` that are not in `removed`. */
export function without(regions: readonly Region[], removed: Region): Region[] {
  return regions.flatMap((region) => {
    const shared = overlap(region, removed);
    if (!shared) return [region];
    let rest = region;
    return FIELDS.flatMap((field) => {
      const outside = { ...rest, [field]: subtract(rest[field], shared[field]) };
      rest = { ...rest, [field]: shared[field] };
      return outside[field].length > 0 ? [outside] : [];
    });
  });
}

/** The fields in which `part` is narrower than `whole`. */
export function narrowedFields(whole: Region, part: Region): Field[] {
  return FIELDS.filter((field) => !covers(part[field], whole[field]));
}
