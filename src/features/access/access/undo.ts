import * as z from 'zod';
import { type AccessConfig, type AclEntry, ownerOf } from '../../../cluster/access/model.ts';
import type { Context } from '../../../cluster/context.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { defineReverser } from '../../../jobs/reverser.ts';
import { applyEdits, readComments } from './apply.ts';
import { planEdits, readWholeConfig } from './checks.ts';
import { afterEdits, type Edit, edit, entriesIn, entryEdits, markOf, without } from './edit.ts';
import { isAtOrBelow } from './target.ts';
import { undoNote } from './work.ts';

type Note = z.infer<typeof undoNote>;
type Made = Extract<Edit, { id: string }>;

interface Reversal {
  config: AccessConfig;
  edits: Edit[];
  /** Why something that the change made stays. */
  kept: string[];
}

/** What has been added to a pool, user or token by others, and would go with it. */
function whatDependsOn(config: AccessConfig, { kind, id }: Made, found: AclEntry[]): string | undefined {
  const entries = without(config.entries, found);
  if (kind === 'pool') {
    if (config.pools.get(id)?.length || [...config.pools.keys()].some((pool) => pool.startsWith(`${id}/`)))
      return 'members';
    return entries.some(({ path }) => isAtOrBelow(path, `/pool/${id}`)) ? 'other permissions' : undefined;
  }
  if (entries.some(({ holder }) => holder === id)) return 'other permissions';
  if (config.users.get(id)?.groups.length) return 'a group';
  return [...config.tokens.values()].some(({ user }) => user === id) ? 'a token that stays' : undefined;
}

async function findReversal({ change, edits: done, found }: Note, context: Context): Promise<Reversal> {
  const config = await readWholeConfig(context);
  const granted = entriesIn(done, 'grant');
  const edits = [
    ...entryEdits('grant', without(entriesIn(done, 'revoke'), config.entries)),
    ...entryEdits('revoke', without(granted, without(granted, config.entries))),
  ];
  const kept: string[] = [];
  for (const made of done.flatMap((each) => (each.verb === 'make' ? each : [])).reverse()) {
    const { kind, id } = made;
    const comment = (await readComments(context, kind)).get(id);
    if (comment === undefined) continue;
    const gained = whatDependsOn(afterEdits(config, edits), made, found);
    if (!comment.includes(markOf(change)))
      kept.push(`${kind} ${id} stays, since its comment no longer shows that this change made it.`);
    else if (gained) kept.push(`${kind} ${id} stays, since it now has ${gained}.`);
    else edits.push({ verb: 'delete', kind, id });
  }
  return { config, edits, kept };
}

/** An entry must not come back for a guest, pool or holder that is gone, or has been replaced. */
async function drift({ config, edits, kept }: Reversal, note: Note, context: Context): Promise<string | undefined> {
  if (edits.length === 0) return ['nothing is left to revert', ...kept.map((why) => why.slice(0, -1))].join('; ');
  const restored = entriesIn(edits, 'grant');
  const { users, groups, tokens, roles, pools } = config;
  const gone = restored.find(
    ({ holder }) => !groups.has(holder) && !(holder === ownerOf(holder) ? users : tokens).has(holder),
  );
  const goneRole = restored.find(({ role }) => !roles.has(role));
  const gonePool = restored.find(({ path }) => path.startsWith('/pool/') && !pools.has(path.slice('/pool/'.length)));
  const missing = gone?.holder ?? goneRole?.role ?? gonePool?.path;
  if (missing) return `${missing} no longer exists`;
  const expected = note.guests.filter(({ vmid }) => restored.some(({ path }) => path === `/vms/${vmid}`));
  const listed = expected.length > 0 ? (await readInventory(context, { ask: 'all' })).guests : [];
  const other = expected.find(
    ({ vmid, name }) => !listed.some((guest) => guest.vmid === vmid && (guest.name ?? name) === (name ?? guest.name)),
  );
  return other && `guest ${other.vmid} was removed, replaced or renamed`;
}

export const accessReverser = defineReverser({
  note: undoNote,
  find: findReversal,
  label: () => 'access',
  drift,
  work: z.object({ edits: z.array(edit) }),
  async plan({ config, edits, kept }, { change }, context) {
    const deleted = edits.flatMap((each) => (each.verb === 'delete' ? `${each.kind} ${each.id}` : []));
    const action = `undo the change ${change} of permissions${deleted.length > 0 ? `, and delete ${deleted.join(', ')}` : ''}`;
    const steps = await planEdits(context, config, edits, { action });
    for (const why of kept) context.warn(why);
    return { steps, work: { edits } };
  },
  async apply({ edits }, job) {
    await applyEdits(job, edits);
    return {};
  },
});
