import type { ToolChoice } from '../core/policy.ts';
import { SettingsError } from '../core/settings/index.ts';
import { didYouMean, globMatches, quote } from '../core/text.ts';
import { ENTRIES } from './entries.ts';
import type { ToolEntry } from './entry.ts';

/** The names that a choice leaves. A pattern that matches nothing is a slip that could leave a tool on offer. */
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

/** The usable tools. Of a tool's two forms it takes the one that can do more, which comes later. */
export function offer(isUsable: (tool: ToolEntry) => boolean): ToolEntry[] {
  return [...new Map(ENTRIES.filter(isUsable).map((tool) => [tool.name, tool])).values()];
}
