import { attempt, Failure } from '../core/errors.ts';
import { digestOf } from '../core/json.ts';
import { joinFirst, plural } from '../core/text.ts';
import { getPending, getSnapshots } from '../pve/api/guests.ts';
import type { Reader } from '../pve/api/reader.ts';
import { getBackupDefaults } from '../pve/api/storage.ts';
import { getStorageContent } from '../pve/api/storage-content.ts';
import { parseDisk } from '../pve/guest-config.ts';
import type { GuestAddress } from '../pve/request.ts';
import { ownersOf, volumeKey } from '../pve/volume-id.ts';
import type { Judgement } from './judgement.ts';

/** A name can be used again, so a snapshot is known by its time too. */
async function snapshotsOf(reader: Reader, guest: GuestAddress, only?: string): Promise<string[]> {
  const rows = await getSnapshots(reader, guest);
  return rows
    .filter(({ name }) => name !== 'current' && name === (only ?? name))
    .map(({ name, snaptime, description, vmstate }) => {
      // The parent is left out, since it changes when an older snapshot is deleted.
      const marks = { snaptime, description, vmstate };
      return `snapshot ${name} of guest ${guest.vmid} #${digestOf(marks)}`;
    });
}

function holdingOf(key: string, setting: unknown): string[] {
  if (typeof setting !== 'string') return [];
  if (key === 'name' || key === 'hostname') return [`the name ${setting}`];
  const disk = parseDisk(key, setting);
  return disk?.role === 'data' || disk?.role === 'unused' ? [`disk ${disk.volume} #${disk.bytes ?? ''}`] : [];
}

/** A container has no UUID, so names and sizes count too. Pending values count because a stop applies them. */
async function holdingsOf(reader: Reader, guest: GuestAddress, keys?: readonly string[]): Promise<string[]> {
  const rows = await getPending(reader, guest);
  return rows
    .filter(({ key }) => keys?.includes(key) ?? true)
    .flatMap(({ key, value, pending }) => [value, pending].flatMap((setting) => holdingOf(key, setting)));
}

async function contentsOf(reader: Reader, guest: GuestAddress): Promise<string[]> {
  return (await Promise.all([holdingsOf(reader, guest), snapshotsOf(reader, guest)])).flat();
}

async function volumeAt(reader: Reader, { node, volume }: { node: string; volume: string }): Promise<string[]> {
  const storage = volume.slice(0, volume.indexOf(':'));
  const [vmid] = ownersOf(volume);
  const rows = await getStorageContent(reader, { node, storage, vmid });
  return rows.filter(({ volid }) => volumeKey(volid) === volume).map(({ ctime }) => `volume ${volume} #${ctime}`);
}

/** Lists the retention and the backups that it applies to, which together decide what is deleted. */
async function prunable(reader: Reader, { at, line, params, guests, anyGuest }: Judgement): Promise<string[]> {
  const { node = '' } = at;
  const named = params.text('storage') ?? /\/storage\/([^/]+)/.exec(line)?.[1];
  const defaults = await getBackupDefaults(reader, node, { storage: named });
  const storage = named ?? defaults.storage ?? 'local';
  const [vmid, another] = anyGuest ? [] : guests;
  const rows = await getStorageContent(reader, { node, storage, content: 'backup', vmid: another ? undefined : vmid });
  const atRisk = rows.filter((row) => !row.protected && (anyGuest || ownersOf(row.volid).some((id) => guests.has(id))));
  return [
    `the retention ${params.text('prune-backups') ?? defaults['prune-backups'] ?? 'keep-all=1'} of ${storage}`,
    ...atRisk.map(({ volid }) => `backup ${volid}`),
  ];
}

/** The kinds of loss that have an identity. */
export type LossKind = 'guest' | 'overwrite' | 'disks' | 'snapshot' | 'rollback' | 'volume' | 'prune';

export function lossKindOf({ line, effects, frees, newGuest, deletedVolume }: Judgement): LossKind | undefined {
  if (!effects.has('destroy')) return undefined;
  if (newGuest?.overwrites) return 'overwrite';
  if (deletedVolume) return 'volume';
  if (frees) return frees === 'all' ? 'guest' : 'disks';
  if (/\/snapshot\/[^/]+\/rollback$/.test(line)) return 'rollback';
  if (/\/(qemu|lxc)\/\d+\/snapshot\/[^/]+$/.test(line)) return 'snapshot';
  return /\/(vzdump|prunebackups)$/.test(line) ? 'prune' : undefined;
}

async function read(reader: Reader, judgement: Judgement, places: readonly GuestAddress[]): Promise<string[]> {
  const { line, address, frees, newGuest, deletedVolume } = judgement;
  const kind = lossKindOf(judgement);
  const guest = kind === 'overwrite' ? places.find(({ vmid }) => vmid === newGuest?.vmid) : address;
  if (kind === 'prune') return prunable(reader, judgement);
  if (deletedVolume) return volumeAt(reader, deletedVolume);
  if (!kind || !guest) return [];
  if (kind === 'guest' || kind === 'overwrite') return contentsOf(reader, guest);
  if (Array.isArray(frees)) return holdingsOf(reader, guest, frees);
  return snapshotsOf(reader, guest, /\/snapshot\/([^/]+)/.exec(line)?.[1]);
}

/** Lists what a request would delete or overwrite now. Text after a `#` only tells apart things of the same name. */
export async function readLosses(
  reader: Reader,
  judgement: Judgement,
  places: readonly GuestAddress[],
): Promise<string[]> {
  const losses = await attempt(read(reader, judgement, places));
  if (!(losses instanceof Failure)) return [...new Set(losses)].sort();
  if (losses.code !== 'unreachable') return losses.code === 'not_found' ? [] : ['what cannot be read'];
  throw new Failure(
    'unreachable',
    `the request to ${judgement.rule} was not sent, since what it would lose could not be read: ${losses.message} Repeat the call.`,
  );
}

/** Whether a loss was among those shown. A disk that a stop has detached no longer states its size. */
export function wasShown(loss: string, shown: readonly string[]): boolean {
  return shown.some((earlier) => earlier === loss || (loss.endsWith('#') && earlier.startsWith(loss)));
}

/** Drops the part after `#`, which is not for display. */
export function nameLosses(losses: readonly string[]): string[] {
  return losses.map((loss) => loss.replace(/ #.*/, ''));
}

/** Describes the result of `readLosses` for a request that prunes backups. */
export function describePruning(losses: readonly string[]): string {
  const backups = losses.flatMap((loss) => /^backup .*?:backup\/(.+)/.exec(loss)?.[1] ?? []);
  const retention = losses.find((loss) => loss.startsWith('the retention')) ?? 'a retention that cannot be read';
  const names = backups.length > 0 ? `: ${joinFirst(backups)}` : '';
  return `${retention} decides which of ${plural(backups.length, 'unprotected backup')} stay${names}`;
}
