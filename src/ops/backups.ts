import * as z from 'zod';
import { attempt, Failure } from '../core/errors.ts';
import { some } from '../core/text.ts';
import { type GuestAddress, path } from '../pve/request.ts';
import { maybe, numeric, text } from '../pve/values.ts';
import { type Context, OPTIONAL_READ_MS } from './context.ts';
import { privilegesOn } from './permissions.ts';
import { readStorages } from './storage.ts';

const backupRows = z.array(z.object({ volid: text, ctime: maybe(numeric) }));

export interface BackupSearch {
  newest?: { volid: string; ctime?: number };
  /** Why there may be backups that we did not see. Without one, no `newest` means no backup. */
  gaps: string[];
}

/** Looks on every backup storage of the guest's node. Proxmox hides rows silently, so the privileges are checked too. */
export async function findNewestBackup(context: Context, { vmid, node }: GuestAddress): Promise<BackupSearch> {
  const [storages, onGuest, onAll] = await Promise.all([
    readStorages(context, node, OPTIONAL_READ_MS),
    privilegesOn(context, `/vms/${vmid}`),
    privilegesOn(context, '/storage'),
  ]);
  const gaps: string[] = [];
  const hidden: string[] = [];
  const search = async (storage: string): Promise<z.infer<typeof backupRows>> => {
    const held = await privilegesOn(context, `/storage/${storage}`);
    if (held.has('Datastore.Allocate') || (held.has('Datastore.AllocateSpace') && onGuest.has('VM.Backup'))) {
      const rows = await attempt(
        context.api.get(
          path`/nodes/${node}/storage/${storage}/content`,
          backupRows,
          { content: 'backup', vmid },
          OPTIONAL_READ_MS,
        ),
      );
      if (!(rows instanceof Failure)) return rows;
      gaps.push(`the backups on ${storage} could not be listed: ${rows.message}`);
    } else {
      hidden.push(storage);
    }
    return [];
  };
  const found = await Promise.all(
    storages.filter(({ content }) => content.includes('backup')).map(({ storage }) => search(storage)),
  );
  const seesAllStorages = onAll.has('Datastore.Audit') || onAll.has('Datastore.AllocateSpace');
  if (hidden.length > 0 || !seesAllStorages) {
    const where = seesAllStorages ? some(hidden.sort()) : 'some storages';
    gaps.push(
      `backups on ${where} are hidden from ${context.api.login} without Datastore.AllocateSpace and VM.Backup.`,
    );
  }
  return { newest: found.flat().sort((a, b) => (b.ctime ?? 0) - (a.ctime ?? 0))[0], gaps };
}
