import { onlyTerm, type Selectable, type Selector, type SelectorKey, selects } from './selector.ts';
import { didYouMean, joinFirst, plural } from './text.ts';

/** Reads a guest's values for the keys that take free text, and so can be misspelt. */
const VALUES: Partial<Record<SelectorKey, (guest: Selectable) => readonly string[] | string | undefined>> = {
  name: ({ name }) => name,
  tag: ({ tags }) => tags,
  pool: ({ pool }) => pool,
  node: ({ node }) => node,
  ha: ({ ha }) => (ha === undefined ? 'none' : ['any', ha]),
  storage: ({ storages }) => storages,
  backup_job: ({ backupJobs = [] }) => [...backupJobs].flatMap(([id, covers]) => (covers ? id : [])),
};

export function valuesOf(key: SelectorKey, guest: Selectable): string[] {
  return [VALUES[key]?.(guest) ?? []].flat();
}

/** A sentence for each value that the selector asks for and none of the guests has. */
export function absentValues(selector: Selector, guests: readonly Selectable[]): string[] {
  const asked = selector.alternatives.flat().filter(({ key, negated }) => !negated && VALUES[key]);
  return asked.flatMap(({ key, values }) =>
    values.flatMap((value) => {
      if (key === 'backup_job' && /^(none|any)$/.test(value)) return [];
      const alone = onlyTerm(key, [value]);
      const judged = guests.filter((guest) => selects(alone, guest) !== undefined);
      if (judged.length === 0 || judged.some((guest) => selects(alone, guest))) return [];
      const present = [...new Set(judged.flatMap((guest) => valuesOf(key, guest)))].sort();
      const others = present.length > 0 ? `; they have ${joinFirst(present)}` : '';
      return `${alone.text} matches none of ${plural(judged.length, 'guest')} checked${others}.${didYouMean(value, present)}`;
    }),
  );
}
