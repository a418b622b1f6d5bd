import * as z from 'zod';
import { plural } from '../../core/text.ts';
import { type Disk, disksOf, type GuestConfig, parseDisk } from '../../pve/guest-config.ts';
import { path } from '../../pve/request.ts';
import { numeric, text } from '../../pve/values.ts';
import { volumeKey } from '../../pve/volume-id.ts';
import type { Context } from '../context.ts';
import { readConfig, readPending, readSnapshots } from '../guest.ts';
import type { ListedGuest } from '../inventory.ts';
import { askGuests, sweepDeadline, warnOfHiddenGuests } from '../survey/gaps.ts';
import { checkVisibility, readVolumes, type Volume } from '../survey/volumes.ts';
import { type Listing, type Scope, selectedBy } from './listing.ts';

const replicationJobs = z.array(z.object({ guest: numeric, target: text }));

/** `node` is absent on shared storage. `orphan` is absent where it cannot be told. */
export type DiskRow = {
  volid: string;
  node?: string;
  size?: number;
  used?: number;
  /** The guest that uses it or, if none does, the one in its name. */
  vmid?: number;
  name?: string;
  /** A config key, `pending scsi1`, `snapshot NAME` or `replica`. */
  use?: string;
  orphan?: boolean;
};

/** A guest's hold on a volume, which lies on `node` if its storage is local. */
interface Hold {
  volid: string;
  node: string;
  use: string;
  bytes?: number;
}

function holdsIn(config: GuestConfig, node: string, use?: string): Hold[] {
  const memory: Pick<Disk, 'key' | 'volume' | 'bytes'>[] = config.vmstate
    ? [{ key: 'vmstate', volume: String(config.vmstate) }]
    : [];
  const disks = disksOf(config).filter(({ storage, role }) => storage && role !== 'cdrom');
  return [...disks, ...memory].map(({ key, volume, bytes }) => ({ volid: volume, node, use: use ?? key, bytes }));
}

/** The ways to hold a volume that the config in effect does not show. */
async function readHiddenHolds(context: Context, guest: ListedGuest, plain: readonly Hold[]): Promise<Hold[]> {
  const { node, vmid } = guest;
  const [pending, snapshots, jobs] = await Promise.all([
    readPending(context, guest),
    readSnapshots(context, guest),
    context.api.get(path`/nodes/${node}/replication`, replicationJobs, { guest: vmid }),
  ]);
  const holds = Object.entries(pending).flatMap(([key, value]) => {
    const disk = parseDisk(key, value);
    return disk?.storage ? { volid: disk.volume, node, use: `pending ${key}` } : [];
  });
  for (const { name } of snapshots)
    holds.push(...holdsIn(await readConfig(context, guest, name), node, `snapshot ${name}`));
  const replicas = jobs.flatMap(({ target }) =>
    [...plain, ...holds].map(({ volid }) => ({ volid, node: target, use: 'replica' })),
  );
  return [...holds, ...replicas];
}

/**
 * The storages' volumes joined with the guests' configs, orphans first. Since people delete orphans, a volume is one
 * only when every guest that could hold it has been read.
 */
async function readDiskRows(context: Context, scope: Scope): Promise<DiskRow[]> {
  const { inventory } = scope;
  const deadline = sweepDeadline(context);
  const survey = await readVolumes(context, scope, 'disks', ['images', 'rootdir']);
  const [guestsAreHidden] = await Promise.all([
    warnOfHiddenGuests(context),
    checkVisibility(context, { inventory, storages: survey.storages }, 'disks that no config names', {
      onStorage: 'Datastore.Audit',
      onGuest: 'VM.Config.Disk',
    }),
  ]);
  const isShared = new Map(survey.storages.map(({ storage, shared }) => [storage, shared]));
  const storageOf = (volid: string): string => volid.slice(0, volid.indexOf(':'));
  const placeOf = (volid: string, node?: string): string | undefined =>
    isShared.get(storageOf(volid)) ? undefined : node;
  const idOf = ({ volid, node }: { volid: string; node?: string }): string =>
    `${placeOf(volid, node) ?? ''} ${volumeKey(volid)}`;

  const holders = new Map<string, { guest: ListedGuest; hold: Hold }>();
  const sweep = async (
    guests: ListedGuest[],
    read: (guest: ListedGuest) => Promise<Hold[]>,
  ): Promise<Map<ListedGuest, Hold[]>> => {
    const found = await askGuests(context, { inventory, guests }, 'disk use', read, deadline);
    for (const [guest, holds] of found)
      for (const hold of holds) if (!holders.has(idOf(hold))) holders.set(idOf(hold), { guest, hold });
    return found;
  };
  const readPlain = async (guest: ListedGuest): Promise<Hold[]> =>
    holdsIn(await readConfig(context, guest), guest.node);
  const isSelected = selectedBy(scope);
  const loose = (): Volume[] =>
    survey.volumes.filter((volume) => isSelected(volume.vmid) && !holders.has(idOf(volume)));

  const inScope = new Set(scope.guests.map(({ vmid }) => vmid));
  const plain = await sweep(
    inventory.guests.filter(({ vmid }) => inScope.has(vmid)),
    readPlain,
  );
  const looseOn = new Set(loose().map(({ node }) => node));
  const looseOf = new Set(loose().map(({ vmid }) => vmid));
  const mayHold = ({ vmid, node }: ListedGuest): boolean =>
    looseOn.has(undefined) || looseOn.has(node) || looseOf.has(vmid);
  const others = inventory.guests.filter((guest) => !inScope.has(guest.vmid) && mayHold(guest));
  for (const [guest, holds] of await sweep(others, readPlain)) plain.set(guest, holds);

  const owners = new Set(loose().map(({ vmid }) => vmid));
  const searched = await sweep(
    [...plain.keys()].filter(({ vmid }) => owners.has(vmid)),
    (guest) => readHiddenHolds(context, guest, plain.get(guest) ?? []),
  );
  const byId = new Map<number | undefined, ListedGuest>(inventory.guests.map((guest) => [guest.vmid, guest]));
  const unreadOn = new Set(inventory.guests.filter((guest) => !plain.has(guest)).map(({ node }) => node));
  const isOrphan = ({ vmid, node }: Volume): true | undefined => {
    const owner = byId.get(vmid);
    // A locked guest may be in the middle of getting the disk.
    const ownerMayHold = owner && (!searched.has(owner) || owner.lock);
    return guestsAreHidden || ownerMayHold || (node ? unreadOn.has(node) : unreadOn.size > 0) ? undefined : true;
  };

  const rows = new Map<string, DiskRow>();
  for (const volume of survey.volumes) {
    const { volid, node, size, used } = volume;
    const { guest, hold } = holders.get(idOf(volume)) ?? {};
    const orphan = hold ? false : isOrphan(volume);
    rows.set(idOf(volume), {
      volid,
      node,
      size,
      used,
      vmid: guest?.vmid ?? volume.vmid,
      name: guest?.name,
      use: hold?.use,
      orphan,
    });
  }
  // What a storage hides, a config may still show.
  for (const [{ vmid, name }, holds] of plain) {
    for (const { volid, node, bytes, use } of inScope.has(vmid) ? holds : []) {
      if (scope.storage && scope.storage !== storageOf(volid)) continue;
      const row = { volid, node: placeOf(volid, node), size: bytes, vmid, name, use, orphan: false };
      if (!rows.has(idOf(row))) rows.set(idOf(row), row);
    }
  }
  const wanted = [...rows.values()].filter(({ vmid }) => isSelected(vmid));
  const doubtful = wanted.filter(({ orphan }) => orphan === undefined).length;
  if (doubtful > 0)
    context.warn(
      `orphan is unknown for ${plural(doubtful, 'disk')}: a guest that is locked, hidden or unread may hold them.`,
    );
  return wanted.sort((a, b) => Number(b.orphan ?? 0.5) - Number(a.orphan ?? 0.5) || (a.vmid ?? 0) - (b.vmid ?? 0));
}

export async function listDisks(context: Context, scope: Scope): Promise<Listing> {
  return {
    columns: ['volid', 'node', 'size', 'used', 'vmid', 'name', 'use', 'orphan'],
    rows: await readDiskRows(context, scope),
  };
}
