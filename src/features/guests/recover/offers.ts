import { findArchive, type Survey } from '../../../cluster/backups/archive.ts';
import { type BackupLocation, readBackupConfig } from '../../../cluster/backups/ownership.ts';
import type { Context } from '../../../cluster/context.ts';
import { storageNamed, takesDisks } from '../../../cluster/storage/storage.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { formatDuration } from '../../../core/units.ts';
import { identityOf, isSameGuest } from '../../../guard/guest-facts.ts';
import { disksOf, type GuestConfig } from '../../../pve/guest-config.ts';
import type { Replica } from './replicas.ts';

export function ageOf({ clock }: Context, time: number): string {
  return formatDuration(clock.now() / 1000 - time);
}

/** The call that gives a guest to this node. */
function recoveryCall(vmid: number, target: string): string {
  return `pve_migrate ${JSON.stringify({ vmid, recover: true, target })}`;
}

export function offerReplica(context: Context, vmid: number, { node, time }: Replica): string {
  return `Its replica on ${node} is ${ageOf(context, time)} old; to use it: ${recoveryCall(vmid, node)}`;
}

/** Names a node and storage for the restore, if no node that can read the backup has the storages that it names. */
function placeFor(
  { storagesOn }: Survey,
  { nodes, type, config }: { nodes: string[]; type: 'vm' | 'container'; config: GuestConfig },
): { node?: string; storage?: string } {
  const former = disksOf(config).filter(({ role, storage }) => storage && (role === 'data' || role === 'cloudinit'));
  const usable = (node: string) => (storagesOn.get(node) ?? []).filter((storage) => takesDisks(storage, type));
  if (nodes.some((node) => former.every(({ storage }) => storageNamed(usable(node), storage)))) return {};
  const [roomiest] = nodes
    .flatMap((node) => usable(node).map(({ storage, avail = 0 }) => ({ node, storage, avail })))
    .sort((a, b) => b.avail - a.avail);
  return { node: roomiest?.node, storage: roomiest?.storage };
}

/** The guest's newest backup, with the call that restores it. Its config tells it from an earlier guest with its id. */
export async function offerBackup(caller: Context, survey: Survey, vmid: number, config: GuestConfig): Promise<string> {
  // These warnings are for a restore, which gives them again.
  const context = { ...caller, warn: (): void => {} };
  const newest = await attempt(findArchive(context, survey, vmid));
  if (newest instanceof Failure) return `No backup can be offered: ${newest.message}`;
  const isOwn = async (backup: BackupLocation): Promise<boolean> => {
    const saved = await attempt(readBackupConfig(context, backup));
    return !(saved instanceof Failure) && isSameGuest(identityOf(saved), identityOf(config));
  };
  for (const backup of newest.siblings) {
    if (backup.ctime === undefined || !(await isOwn(backup))) continue;
    const archive = backup.volid === newest.volid ? newest : await findArchive(context, survey, vmid, backup.volid);
    const call = JSON.stringify({ backup: backup.volid, ...placeFor(survey, archive) });
    return `Its newest backup within reach is ${ageOf(context, backup.ctime)} old; to restore it under a new id: pve_restore ${call}`;
  }
  return `No backup can be offered: none with the id ${vmid} can be shown to be of this guest. pve_list with kind backups shows them.`;
}
