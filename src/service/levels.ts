import { LEVELS, type Level, type Purpose, roleOf, SURROUNDINGS_ROLE } from '../pve/levels.ts';
import { AGENT, AUDIT, nameOn, PRIVILEGE_NAMES, type Privilege } from '../pve/privileges.ts';
import { listed } from '../toolkit/privileges.ts';
import { TOOLS } from './catalog.ts';

/** Shows nodes, storage and networks, and no guest. */
export const SURROUNDINGS: readonly Privilege[] = [AUDIT.node, AUDIT.storage, AUDIT.bridge, AUDIT.mapping];

/** What the tools declare for this level and those below it. */
function privilegesOf(level: Level | undefined, major: number): Privilege[] {
  if (!level) return [];
  const included = LEVELS.slice(0, LEVELS.indexOf(level) + 1);
  const uses = TOOLS.flatMap(({ privileges }) => Object.values(privileges));
  const declared = listed(...uses.filter((use) => use.level && included.includes(use.level)));
  const names = new Set([...SURROUNDINGS, ...declared.map(({ privilege }) => nameOn(major, privilege))]);
  // On 8, the one privilege for the guest agent also runs commands.
  if (level === 'read') names.delete(nameOn(major, AGENT.run));
  return PRIVILEGE_NAMES.filter((name) => names.has(name));
}

/** What a level adds to the one before. */
export function addedBy(level: Level, major: number): Privilege[] {
  const before = privilegesOf(LEVELS[LEVELS.indexOf(level) - 1], major);
  return privilegesOf(level, major).filter((name) => !before.includes(name));
}

/** The privileges of each role in a purpose's grants that is not built in. */
export function rolesFor({ level, pool }: Purpose, major: number): Record<string, string[]> {
  return { [roleOf(level)]: privilegesOf(level, major), ...(pool && { [SURROUNDINGS_ROLE]: [...SURROUNDINGS] }) };
}
