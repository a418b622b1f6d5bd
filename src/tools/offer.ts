import { SettingsError } from '../core/settings.ts';
import { didYouMean, globMatches, quote } from '../core/text.ts';
import { TOOLS } from './catalog.ts';

/** The names that `PVE_TOOLS` leaves. A pattern that matches nothing is a slip that could leave a tool on offer. */
export function chosenNames(patterns: readonly string[]): Set<string> {
  const names = TOOLS.map(({ name }) => name);
  const matching = (pattern: string): string[] => {
    const glob = pattern.replace(/^-/, '');
    const matched = names.filter((name) => globMatches(glob, name) || globMatches(`pve_${glob}`, name));
    if (matched.length === 0)
      throw new SettingsError(`PVE_TOOLS cannot be used: no tool matches ${quote(glob)}.${didYouMean(glob, names)}`);
    return matched;
  };
  const wanted = patterns.filter((pattern) => !pattern.startsWith('-'));
  const removed = patterns.filter((pattern) => pattern.startsWith('-')).flatMap(matching);
  return new Set((wanted.length > 0 ? wanted.flatMap(matching) : names).filter((name) => !removed.includes(name)));
}
