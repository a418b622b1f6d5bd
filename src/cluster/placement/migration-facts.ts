import { mapLimited } from '../../core/concurrency.ts';
import { joinFirst } from '../../core/text.ts';
import { getGuestConfig } from '../../pve/api/guests.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { getReplicationJobs, type ReplicationJob } from '../../pve/api/nodes.ts';
import { getStorageDefinitions } from '../../pve/api/storage.ts';
import { type Disk, disksOf, type GuestConfig, parseDisk } from '../../pve/guest-config.ts';
import { AUDIT } from '../../pve/privileges.ts';
import type { Context } from '../context.ts';
import { orWarn } from '../gaps.ts';
import { type LiveGuest, label, readConfig, readSnapshots } from '../guest.ts';
import { storageNamed } from '../storage/storage.ts';
import type { MigrationOptions } from './migration-options.ts';
import { type Preconditions, readPreconditions } from './preconditions.ts';

/** A guest, with all that decides where it can go. */
export interface MigrationFacts {
  guest: LiveGuest;
  mode: MigrationOptions['mode'];
  config: GuestConfig;
  /** Those of its config, and as unused ones the local disks that only a snapshot or a pending change holds. */
  disks: Disk[];
  /** The storages of its node that the login may see. */
  here: Storage[];
  /** Its own volumes that are known not to be shared, which a migration copies. */
  local: Disk[];
  /** Storages that it uses and the login may not see. */
  hidden: string[];
  /** The snapshots that hold each local volume. */
  snapshots: Map<string, string[]>;
  /** The storages that keep each snapshot as a volume of its own. */
  chained: string[];
  replication: ReplicationJob[];
  preconditions: Preconditions;
}

/** Whether this type of storage has snapshots that can be sent to another node, as replication does too. */
export function sendsSnapshots(type: string): boolean {
  return /^(zfspool|btrfs)$/.test(type);
}

/** A VM's migration check names the snapshots. Otherwise their configs do, which are read only if they could block. */
async function readSnapshotsByVolume(
  context: Context,
  {
    guest,
    mode,
    here,
    local,
    preconditions,
  }: Pick<MigrationFacts, 'guest' | 'mode' | 'here' | 'local' | 'preconditions'>,
): Promise<MigrationFacts['snapshots']> {
  const held = preconditions.volumes.filter(({ snapshots, isState }) => snapshots.length > 0 && !isState);
  if (held.length > 0) return new Map(held.map(({ volume, snapshots }) => [volume, snapshots]));
  const mayBlock = ({ storage }: Disk): boolean =>
    mode === 'live' || !sendsSnapshots(storageNamed(here, storage)?.type ?? '');
  if (!local.some(mayBlock)) return new Map();
  const snapshots = await mapLimited(await readSnapshots(context, guest), 8, async ({ name }) => ({
    name,
    disks: disksOf(await getGuestConfig(context.api, guest, { snapshot: name })),
  }));
  const holdersOf = (volume: string): string[] =>
    snapshots.flatMap(({ name, disks }) => (disks.some((disk) => disk.volume === volume) ? name : []));
  return new Map(local.map(({ volume }) => [volume, holdersOf(volume)]));
}

async function readChained(
  context: Context,
  { guest, local }: Pick<MigrationFacts, 'guest' | 'local'>,
): Promise<string[]> {
  if (!local.some(({ volume }) => volume.endsWith('.qcow2'))) return [];
  const what = `how the storages of ${label(guest)} keep snapshots is`;
  const definitions = await orWarn(context, what, getStorageDefinitions(context.api));
  return definitions?.flatMap(({ storage, chainsSnapshots }) => (chainsSnapshots ? storage : [])) ?? [];
}

async function readReplication(
  context: Context,
  { guest, here, local, hidden }: Pick<MigrationFacts, 'guest' | 'here' | 'local' | 'hidden'>,
): Promise<ReplicationJob[]> {
  if (hidden.length === 0 && !local.some(({ storage }) => sendsSnapshots(storageNamed(here, storage)?.type ?? '')))
    return [];
  const read = getReplicationJobs(context.api, guest.node, { guest: guest.vmid });
  const jobs = await orWarn(context, `whether ${label(guest)} is replicated is`, read);
  return jobs?.filter((job) => job.guest === guest.vmid && job.target !== undefined) ?? [];
}

export async function readMigrationFacts(context: Context, guest: LiveGuest, here: Storage[]): Promise<MigrationFacts> {
  const [config, preconditions] = await Promise.all([readConfig(context, guest), readPreconditions(context, guest)]);
  const mode = guest.state === 'stopped' ? 'offline' : guest.type === 'vm' ? 'live' : 'restart';
  const configured = disksOf(config);
  const detached = preconditions.volumes.flatMap(({ volume, bytes, isMedium }): Disk | [] => {
    const disk = parseDisk('unused0', volume);
    return disk?.storage && !isMedium && !configured.some((other) => other.volume === volume)
      ? { ...disk, key: volume, bytes }
      : [];
  });
  const disks = [...configured, ...detached];
  const hidden = [...new Set(disks.flatMap(({ storage }) => (storage && !storageNamed(here, storage) ? storage : [])))];
  if (hidden.length > 0) {
    context.warn(
      `whether the disks of ${label(guest)} on ${joinFirst(hidden)} can move is left to Proxmox: checking needs ${AUDIT.storage}.`,
      { what: 'whether the disks can move, which Proxmox will decide', privilege: AUDIT.storage },
    );
  }
  const local = disks.filter(({ role, storage, volume }) => {
    if (role === 'cdrom' || !storage) return false;
    const from = storageNamed(here, storage);
    return from ? !from.shared : preconditions.volumes.some((listed) => listed.volume === volume);
  });
  const known = { guest, mode, config, disks, here, local, hidden, preconditions } as const;
  const [snapshots, chained, replication] = await Promise.all([
    readSnapshotsByVolume(context, known),
    readChained(context, known),
    readReplication(context, known),
  ]);
  return { ...known, snapshots, chained, replication };
}
