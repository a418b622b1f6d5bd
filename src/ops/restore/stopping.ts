import { attempt } from '../../core/errors.ts';
import { parseUpid } from '../../pve/upid.ts';
import type { Context } from '../context.ts';
import { isFreeId } from '../find-guest.ts';
import { pastRestores } from './history.ts';

/** Only the journal tells whether a restore overwrites, so of others' restores that is unknown. */
function restoreOf(
  { journal }: Context,
  upid: string,
  change?: string,
): { vmid: number; node: string; overwrites?: boolean } | undefined {
  const { type = '', id, node = '' } = parseUpid(upid) ?? {};
  if (!/^(qm|vz)restore$/.test(type)) return undefined;
  const author =
    change ?? journal.search(`:${type}:`, (record) => record.event === 'reply' && record.task === upid)[0]?.change;
  const sent = pastRestores(author ? journal.read(author) : []).findLast(({ vmid }) => vmid === Number(id));
  return { vmid: Number(id), node, overwrites: sent?.overwrites };
}

/** Why stopping this task needs confirmation, if it does. `change` is the job that started it. */
export function concernOfStopping(context: Context, upid: string, change?: string): string | undefined {
  const restore = restoreOf(context, upid, change);
  if (!restore || restore.overwrites === false) return undefined;
  return `stop a restore that ${restore.overwrites ? 'is' : 'may be'} overwriting guest ${restore.vmid}, which DESTROYS that guest: its old disks are deleted first, and the new ones are incomplete`;
}

/** Says what a stopped task has left behind, if it was a restore. */
export async function warnOfRemains(context: Context, upid: string, change?: string): Promise<void> {
  const restore = restoreOf(context, upid, change);
  if (!restore) return;
  const { vmid, node, overwrites } = restore;
  if (overwrites !== false)
    context.warn(`guest ${vmid} on ${node} may be left without its disks. Look with pve_guest, and restore it again.`);
  else if ((await attempt(isFreeId(context, vmid))) === false)
    context.warn(`the incomplete VM ${vmid} is left on ${node}; delete it with pve_destroy.`);
}
