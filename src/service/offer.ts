import type { ToolChoice } from '../core/policy.ts';
import { SettingsError } from '../core/settings/index.ts';
import { didYouMean, globMatches, quote } from '../core/text.ts';
import { ENTRIES } from './entries.ts';
import type { ToolEntry } from './entry.ts';

/**
 * The names of the chosen tools.
 * A pattern that matches nothing is an error, since a typo could leave a tool enabled.
 */
export function chosenNames({ setting, patterns }: ToolChoice): Set<string> {
  const names = ENTRIES.map(({ name }) => name);
  const matching = (pattern: string): string[] => {
    const glob = pattern.replace(/^-/, '');
    const matched = names.filter((name) => globMatches(glob, name) || globMatches(`pve_${glob}`, name));
    if (matched.length === 0)
      throw new SettingsError(`${setting} cannot be used: no tool matches ${quote(glob)}.${didYouMean(glob, names)}`);
    return matched;
  };
  const wanted = patterns.filter((pattern) => !pattern.startsWith('-'));
  const removed = patterns.filter((pattern) => pattern.startsWith('-')).flatMap(matching);
  return new Set((wanted.length > 0 ? wanted.flatMap(matching) : names).filter((name) => !removed.includes(name)));
}

/** The usable tools. If both forms of a tool are usable, the changing one wins, as it is listed later. */
export function offer(isUsable: (tool: ToolEntry) => boolean): ToolEntry[] {
  return [...new Map(ENTRIES.filter(isUsable).map((tool) => [tool.name, tool])).values()];
}
