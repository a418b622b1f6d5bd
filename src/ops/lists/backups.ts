import { mapLimited } from '../../core/concurrency.ts';
import { parseSelector, type Selectable, selects } from '../../core/selector.ts';
import { firstLine, plural, some } from '../../core/text.ts';
import { newestFirst } from '../backup/dates.ts';
import { type Located, Ownership } from '../backup/ownership.ts';
import { byGuestId, newestOwn } from '../backups.ts';
import type { Context } from '../context.ts';
import { type Inventory, type ListedGuest, whyDead } from '../inventory.ts';
import { checkVisibility, readVolumes, type StorageScope, type Volume } from '../survey/volumes.ts';
import { type Dated, dated, type Listing, type Row, type Scope, selectedBy } from './listing.ts';

/** Each costs a request that unpacks the start of an archive. */
const MOST_TO_SIFT = 200;

/** `node` is absent on shared storage. */
export type BackupRow = Dated & {
  volid: string;
  vmid?: number;
  /** The present name of the guest whose backup it is. */
  name?: string;
  node?: string;
  size?: number;
  protected?: boolean;
  verified?: string;
  notes?: string;
  /** Set unless it is known to be of the guest that has its id today, or no guest has. */
  owner?: 'earlier guest' | 'unknown';
};

export interface BackupSurvey {
  /** The newest first, whichever guest they are of. `name` is that of the guest that has the id today. */
  rows: (Volume & { name?: string })[];
  /** Whether every storage that the guest's node can reach showed all backups with the guest's id. */
  isComplete(guest: Pick<ListedGuest, 'vmid' | 'node'>): boolean;
  /** Some storage could not be listed, though perhaps none that a given guest's node can reach. */
  hasUnread: boolean;
}

export async function surveyBackups(context: Context, scope: StorageScope): Promise<BackupSurvey> {
  const { inventory } = scope;
  const { volumes, storages, unread, mayBeMore } = await readVolumes(context, scope, 'backups', ['backup']);
  const shows = await checkVisibility(context, { inventory, storages }, 'backups', {
    onStorage: 'Datastore.AllocateSpace',
    onGuest: 'VM.Backup',
  });
  const names = new Map<number | undefined, string | undefined>(inventory.guests.map(({ vmid, name }) => [vmid, name]));
  return {
    rows: volumes.map((volume) => ({ ...volume, name: names.get(volume.vmid) })).sort(newestFirst),
    hasUnread: unread.length > 0,
    isComplete: ({ vmid, node }) => !mayBeMore && shows(vmid) && unread.every((depot) => (depot.node ?? node) !== node),
  };
}

function located(volume: Volume): Volume & Located {
  return { ...volume, node: volume.listedBy };
}

/** Warns once for each cause. */
function warnOfDoubts(context: Context, doubts: readonly { vmid: number; why: string }[], what: string): void {
  const byCause = new Map<string, Set<number>>();
  for (const { vmid, why } of doubts) byCause.set(why, (byCause.get(why) ?? new Set<number>()).add(vmid));
  for (const [why, vmids] of [...byCause].slice(0, 10)) {
    const ids = [...vmids].sort((a, b) => a - b);
    context.warn(`${what} unknown for ${plural(ids.length, 'guest')} (${some(ids)}): ${why}`);
  }
}

type AgeRange = NonNullable<Selectable['backupAge']>;

/** What is known of the age of each guest's newest backup. */
export interface BackupAges extends Pick<BackupSurvey, 'hasUnread'> {
  /** Until the guest is verified, this is only a lower bound: the newest with its id may be an earlier guest's. */
  of(guest: ListedGuest): AgeRange;
  /** Finds out which backups are these guests' own, which costs two requests for each. */
  verify(guests: readonly ListedGuest[]): Promise<void>;
}

async function surveyAges(context: Context, inventory: Inventory): Promise<BackupAges> {
  const survey = await surveyBackups(context, { inventory });
  const backups = byGuestId(survey.rows.map(located));
  const ownership = new Ownership(context, (node) => whyDead(inventory, node));
  const verified = new Map<number, AgeRange>();
  const ageOf = (ctime?: number): number | undefined => dated(context, ctime).age;
  return {
    hasUnread: survey.hasUnread,
    of(guest) {
      const [newest] = backups.get(guest.vmid) ?? [];
      const unverified = { atLeast: newest ? (ageOf(newest.ctime) ?? 0) : Infinity, atMost: Infinity };
      const { atLeast, atMost } = verified.get(guest.vmid) ?? unverified;
      return { atLeast: survey.isComplete(guest) ? atLeast : 0, atMost };
    },
    async verify(guests) {
      const doubts: { vmid: number; why: string }[] = [];
      const unverified = guests.filter(({ vmid }) => !verified.has(vmid));
      await mapLimited(unverified, 8, async (guest) => {
        const { vmid } = guest;
        const doubtful: number[] = [];
        const newest = (await newestOwn(ownership, guest, backups.get(vmid) ?? [])).open(({ why, ctime }) => {
          doubts.push({ vmid, why });
          doubtful.push(ageOf(ctime) ?? 0);
        });
        const atMost = ageOf(newest?.ctime) ?? Infinity;
        verified.set(vmid, { atLeast: Math.min(atMost, ...doubtful), atMost });
        context.progress(`reading the backups of ${plural(unverified.length, 'guest')}`);
      });
      warnOfDoubts(context, doubts, 'the newest backup is');
    },
  };
}

/** By the nodes, which an inventory shares with those that are narrowed from it. */
const agesIn = new WeakMap<Inventory['nodes'], Promise<BackupAges>>();

/** The storages are listed once for an inventory, so a selector and the list that it filters agree. */
export function readBackupAges(context: Context, inventory: Inventory): Promise<BackupAges> {
  const ages = agesIn.get(inventory.nodes) ?? surveyAges(context, inventory);
  agesIn.set(inventory.nodes, ages);
  return ages;
}

export async function listBackups(context: Context, scope: Scope): Promise<Listing> {
  const { inventory } = scope;
  const { rows: volumes } = await surveyBackups(context, scope);
  const guests = new Map<number | undefined, ListedGuest>(inventory.guests.map((guest) => [guest.vmid, guest]));
  const isSelected = selectedBy(scope);
  // The backups of a destroyed guest are wanted most of all, and only an id can name it.
  const selector = scope.select ? parseSelector(scope.select) : undefined;
  const byIdAlone = selector?.alternatives.flat().every(({ key }) => key === 'vmid') ? selector : undefined;
  const namesGone = (vmid = 0): boolean => !guests.has(vmid) && !!byIdAlone && !!selects(byIdAlone, { vmid });
  const wanted = volumes.filter(({ vmid }) => isSelected(vmid) || namesGone(vmid));
  const unjudged = new Map<Row, Volume>();
  const rows = wanted.map((volume): BackupRow => {
    const row = {
      volid: volume.volid,
      vmid: volume.vmid,
      name: undefined,
      node: volume.node,
      ...dated(context, volume.ctime),
      size: volume.size,
      protected: volume.protected || undefined,
      verified: volume.verification?.state,
      notes: firstLine(volume.notes),
    };
    unjudged.set(row, volume);
    return row;
  });

  const siblings = byGuestId(wanted.map(located));
  const ownership = new Ownership(context, (node) => whyDead(inventory, node));
  const addOwners = async (shown: readonly Row[]): Promise<void> => {
    const doubts: { vmid: number; why: string }[] = [];
    await mapLimited(shown, 8, async (row) => {
      const volume = unjudged.get(row);
      const guest = guests.get(volume?.vmid);
      if (!volume || !guest) return;
      unjudged.delete(row);
      const verdict = await ownership.judge(guest, located(volume), siblings.get(guest.vmid) ?? []);
      if (verdict.whose === 'own') row.name = guest.name;
      else row.owner = verdict.whose === 'other' ? 'earlier guest' : 'unknown';
      if (verdict.whose === 'unknown') doubts.push({ vmid: guest.vmid, why: verdict.why });
    });
    warnOfDoubts(context, doubts, "whether backups are the guest's own is");
  };
  const picksGuests = selector !== undefined && !byIdAlone;
  if (picksGuests) await addOwners(rows.slice(0, MOST_TO_SIFT));
  if (picksGuests && rows.length > MOST_TO_SIFT)
    context.warn(
      `beyond the newest ${MOST_TO_SIFT}, total may count backups of earlier guests. owner marks those shown.`,
    );
  return {
    columns: ['volid', 'vmid', 'name', 'node', 'time', 'age', 'size', 'protected', 'verified', 'notes', 'owner'],
    rows: picksGuests ? rows.filter(({ owner }) => owner !== 'earlier guest') : rows,
    costly: { columns: ['name', 'owner'], fill: addOwners },
  };
}
