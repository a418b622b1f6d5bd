import { isNearMiss } from './near-miss.ts';
import {
  HA_STATES,
  onlyTerm,
  type Selectable,
  type Selector,
  type SelectorKey,
  selects,
  type Term,
} from './selector.ts';
import { valuesOf } from './selector-hints.ts';

/** The facts that a selector is checked against. */
export interface SelectorFacts {
  guests: readonly Selectable[];
  /** The names that exist for each key, whether or not a guest has them. */
  names: Partial<Record<SelectorKey, readonly string[]>>;
}

/** A value of a selector that no guest has. */
export interface Unmatched {
  key: SelectorKey;
  value: string;
  /** As it was written, such as `!name:db_a`. */
  term: string;
  /** The value names a pool, node or the like that exists, but holds none of the guests. */
  exists: boolean;
  /** For some guests it is unknown whether they have the value. */
  isInDoubt: boolean;
  /** The values that the user most likely meant. */
  meant: string[];
}

/** Keys whose values cannot be misspelt. */
const FIXED_KEYS: readonly SelectorKey[] = ['type', 'state', 'backup_age'];

export function canBeMisspelt({ key }: Term): boolean {
  return !FIXED_KEYS.includes(key);
}

/** The values in `terms`, which are the selector's, that match no guest. */
export function findUnmatched(
  selector: Selector,
  terms: readonly Term[],
  { guests, names }: SelectorFacts,
): Unmatched[] {
  const found = new Map<string, Unmatched>();
  for (const { key, values, negated } of terms.filter(canBeMisspelt)) {
    const existing = key === 'ha' ? HA_STATES : (names[key] ?? []);
    // A value that appears elsewhere in the selector is not suggested as a correction.
    const written = new Set(selector.alternatives.flat().flatMap((term) => (term.key === key ? term.values : [])));
    let candidates: string[] | undefined;
    for (const value of values) {
      if ((key === 'ha' || key === 'backup_job') && /^(none|any)$/.test(value)) continue;
      const alone = onlyTerm(key, [value]);
      if (guests.some((guest) => selects(alone, guest))) continue;
      const exists = existing.some((name) =>
        key === 'pool' ? name === value : name.toLowerCase() === value.toLowerCase(),
      );
      candidates ??= [...new Set([...existing, ...guests.flatMap((guest) => valuesOf(key, guest))])];
      const term = `${negated ? '!' : ''}${key}:${value}`;
      found.set(term, {
        key,
        value,
        term,
        exists,
        isInDoubt: guests.some((guest) => selects(alone, guest) === undefined),
        meant: exists ? [] : candidates.filter((name) => !written.has(name) && isNearMiss(value, name)).sort(),
      });
    }
  }
  return [...found.values()];
}

/** An exclusion of a name that nothing has excludes nothing, so its selector may pick more than was meant. */
export function mayBeMistypedExclusion({ key, term, exists }: Unmatched): boolean {
  return term.startsWith('!') && key !== 'vmid' && !exists;
}

/** Whether the guest has one of the values that were probably meant. */
export function wasMeant({ key, meant }: Unmatched, guest: Selectable): boolean {
  return meant.length > 0 && selects(onlyTerm(key, meant), guest) === true;
}

/** As in "tag:prdo matches no guest. Did you mean prod?" */
export function describeUnmatched({ key, term, exists, meant }: Unmatched, isCertain: boolean): string {
  const which = isCertain ? 'no guest' : 'no guest that can be seen';
  const though = exists && key !== 'ha' ? `, though that ${key.replace('_', ' ')} exists` : '';
  return `${term} matches ${which}${though}.${meant.length > 0 ? ` Did you mean ${meant.slice(0, 3).join(' or ')}?` : ''}`;
}
