import { type AccessConfig, type AclEntry, describeEntry, NO_ACCESS, ownerOf } from '../../../cluster/access/model.ts';
import { entriesFor, rightsOn } from '../../../cluster/access/rights.ts';
import type { Context } from '../../../cluster/context.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { type Edit, entriesIn, without } from './edit.ts';
import type { Holder } from './holder.ts';
import { isAtOrBelow } from './target.ts';

/** Stands for whatever lies below a path and has no entry of its own. */
export const below = (path: string): string => `${path.replace(/\/$/, '')}/*`;

/** The holder, or for a group its members too. */
function reachedThrough(config: AccessConfig, holder: string): string[] {
  return [holder, ...[...config.users.values()].flatMap(({ id, groups }) => (groups.includes(holder) ? id : []))];
}

/** The paths, and the members of every pool at or below one of them. */
function withPoolMembers(config: AccessConfig, paths: readonly string[]): string[] {
  const members = [...config.pools].flatMap(([pool, own]) =>
    paths.some((path) => isAtOrBelow(`/pool/${pool}`, path)) ? own : [],
  );
  return [...new Set([...paths, ...members])];
}

/** Where the edits change what a user, token or group may do. */
export function differences(
  before: AccessConfig,
  after: AccessConfig,
  id: string,
  edits: readonly Edit[],
): { path: string; lost: string[]; gained: string[] }[] {
  const holders = [id, ownerOf(id), ...(before.users.get(ownerOf(id))?.groups ?? [])];
  const edited = [...new Set(entriesIn(edits).flatMap(({ holder, path }) => (holders.includes(holder) ? path : [])))];
  // A token's entry further down is limited by what its user inherits there.
  const deeper = entriesFor(before, id).flatMap(({ path }) => (edited.some((at) => isAtOrBelow(path, at)) ? path : []));
  return [...withPoolMembers(before, [...edited, ...deeper]), ...edited.map(below)].flatMap((path) => {
    const [then, now] = [rightsOn(before, id, path).privileges, rightsOn(after, id, path).privileges];
    const [lost, gained] = [[...then].filter((each) => !now.has(each)), [...now].filter((each) => !then.has(each))];
    return lost.length + gained.length > 0 ? { path, lost, gained } : [];
  });
}

/** In Proxmox an entry replaces what its path inherits, so a grant can take rights away. */
export function warnOfLosses(
  context: Context,
  before: AccessConfig,
  after: AccessConfig,
  edits: readonly Edit[],
): void {
  const granted = entriesIn(edits, 'grant');
  for (const holder of new Set(granted.map((entry) => entry.holder))) {
    const own = granted.filter((entry) => entry.holder === holder);
    const paths = [...new Set(own.map(({ path }) => path))];
    const losses = reachedThrough(after, holder).flatMap((id) =>
      paths.flatMap((path) => {
        const [then, now] = [rightsOn(before, id, path), rightsOn(after, id, path)];
        const lost = [...then.privileges].filter((privilege) => !now.privileges.has(privilege));
        return lost.length > 0 ? { id, path, lost, replaced: without(then.through, now.through) } : [];
      }),
    );
    if (losses.length === 0) continue;
    const all = (pick: (loss: (typeof losses)[number]) => string | string[]): string[] => [
      ...new Set(losses.flatMap(pick)),
    ];
    const lost = all((loss) => loss.lost).sort();
    const inherited = losses.flatMap(({ replaced }) => replaced);
    const roles = [...new Set([...own, ...inherited].map(({ role }) => role))];
    // The same call with more roles would also hand them to the rest of the group, or to the token.
    const wouldSpread = after.groups.has(holder)
      ? inherited.some((entry) => entry.holder !== holder)
      : granted.some((entry) => entry.holder !== holder);
    const how = wouldSpread ? 'first grant those roles there to whoever has them now' : `give role ${roles.join()}`;
    const remedy = roles.includes(NO_ACCESS) || context.isUndo ? '' : ` To keep them, ${how}.`;
    context.warn(
      `on ${joinFirst(
        all(({ path }) => path),
        5,
      )}, this replaces the wider rights that ${joinFirst(
        all(({ id }) => id),
        5,
      )} inherited (${joinFirst(
        all(({ replaced }) => replaced.map(describeEntry)),
        3,
      )}), and takes away ${plural(lost.length, 'privilege')}: ${joinFirst(lost, 4)}.${remedy}`,
    );
  }
}

/** The entries through which `id` reaches the paths or what lies in them. Without `paths`, that is anywhere. */
function waysIn(config: AccessConfig, id: string, paths?: string[]): AclEntry[] {
  const isWithin = (path: string): boolean => paths?.some((at) => isAtOrBelow(path, at)) ?? true;
  // A pool's entry reaches a guest below /vms too.
  const inside = [...entriesFor(config, id).map(({ path }) => path), ...[...config.pools.values()].flat()];
  const reached = withPoolMembers(config, [...(paths ?? []), ...inside.filter(isWithin)]);
  return [...new Set(reached.flatMap((path) => rightsOn(config, id, path).through))];
}

/** Warns of the access that a revoke leaves, and gives the entries that the holder itself still has it by. */
export function warnOfAccessLeft(
  context: Context,
  after: AccessConfig,
  { id, type }: Holder,
  paths?: string[],
): AclEntry[] {
  for (const each of type === 'group' && paths ? reachedThrough(after, id) : [id]) {
    const how = waysIn(after, each, paths).map((entry) =>
      describeEntry(entry.holder === each ? { ...entry, type: 'user' } : entry),
    );
    if (how.length > 0)
      context.warn(`${each} still has access${paths ? ` to ${joinFirst(paths, 3)}` : ''}, by ${joinFirst(how, 5)}.`);
  }
  return waysIn(after, id, paths);
}
