import { parseSelector, type Selectable, selects } from '../../core/selector.ts';
import { firstLine } from '../../core/text.ts';
import { restorableAs } from '../backups.ts';
import type { Context } from '../context.ts';
import type { Inventory, ListedGuest } from '../inventory.ts';
import { checkVisibility, readVolumes, type StorageScope } from '../survey/volumes.ts';
import { byField, type Dated, dated, type Listing, type Scope, selectedBy } from './listing.ts';

/** `name` is the guest's present one. `node` is absent on shared storage. */
export type BackupRow = Dated & {
  volid: string;
  vmid?: number;
  name?: string;
  node?: string;
  size?: number;
  protected?: boolean;
  verified?: string;
  notes?: string;
};

export interface BackupSurvey {
  /** The newest first. */
  rows: BackupRow[];
  /** Whether every storage that the guest's node can reach showed all of the guest's backups. */
  isComplete(guest: Pick<ListedGuest, 'vmid' | 'node'>): boolean;
}

export async function surveyBackups(context: Context, scope: StorageScope): Promise<BackupSurvey> {
  const { inventory } = scope;
  const { volumes, storages, unread, mayBeMore } = await readVolumes(context, scope, 'backups', ['backup']);
  const shows = await checkVisibility(context, { inventory, storages }, 'backups', {
    onStorage: 'Datastore.AllocateSpace',
    onGuest: 'VM.Backup',
  });
  const names = new Map<number | undefined, string | undefined>(inventory.guests.map(({ vmid, name }) => [vmid, name]));
  const rows = volumes.map(
    (volume): BackupRow => ({
      volid: volume.volid,
      vmid: volume.vmid,
      name: names.get(volume.vmid),
      node: volume.node,
      ...dated(context, volume.ctime),
      size: volume.size,
      protected: volume.protected || undefined,
      verified: volume.verification?.state,
      notes: firstLine(volume.notes),
    }),
  );
  return {
    rows: rows.sort(byField('age', false)),
    isComplete: ({ vmid, node }) => !mayBeMore && shows(vmid) && unread.every((depot) => (depot.node ?? node) !== node),
  };
}

/** Tells for any guest what is known of the age of its newest backup. */
export async function readBackupAges(
  context: Context,
  inventory: Inventory,
): Promise<(guest: ListedGuest) => NonNullable<Selectable['backupAge']>> {
  const survey = await surveyBackups(context, { inventory });
  const newest = new Map(
    survey.rows.toReversed().map(({ vmid, volid, verified, age }) => [`${restorableAs(volid, verified)} ${vmid}`, age]),
  );
  return (guest) => {
    const key = `${guest.type} ${guest.vmid}`;
    const age = newest.get(key);
    const isUndated = age === undefined && newest.has(key);
    return { atLeast: survey.isComplete(guest) && !isUndated ? (age ?? Infinity) : 0, atMost: age ?? Infinity };
  };
}

export async function listBackups(context: Context, scope: Scope): Promise<Listing> {
  const { rows } = await surveyBackups(context, scope);
  const isSelected = selectedBy(scope);
  // The backups of a destroyed guest are wanted most of all, and only an id can name it.
  const guestIds = new Set(scope.inventory.guests.map(({ vmid }) => vmid));
  const selector = scope.select ? parseSelector(scope.select) : undefined;
  const byIdAlone = selector?.alternatives.flat().every(({ key }) => key === 'vmid') ? selector : undefined;
  const namesGone = (vmid = 0): boolean => !guestIds.has(vmid) && !!byIdAlone && !!selects(byIdAlone, { vmid });
  return {
    columns: ['volid', 'vmid', 'name', 'node', 'time', 'age', 'size', 'protected', 'verified', 'notes'],
    rows: rows.filter(({ vmid }) => isSelected(vmid) || namesGone(vmid)),
  };
}
