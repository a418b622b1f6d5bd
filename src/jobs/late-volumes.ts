import { readStorages, storageNamed } from '../cluster/storage/storage.ts';
import { attempt, Failure } from '../core/errors.ts';
import type { Job } from './job.ts';

/** An NFS client may go on believing for 60 s that a file is absent. */
export const LATE_VOLUME_MS = 75_000;

/** Only file storages have a folder in their volumes' names. */
const MISSING_FILE = /volume '?(([a-z][\w.-]*):[^\s'/]+\/[^\s']+)'? does not exist/i;
/** These tasks leave nothing behind when a volume is missing. */
const REPEATABLE = /^(resize|move_volume|qmmove|(qm|vz)(start|clone|create|snapshot))$/;

/** Whether a task failed on a file that another node may have just made on shared storage, and that is worth waiting for. */
export async function mayBeLateVolume(
  job: Job,
  { at, types, volumes }: { at?: { node: string }; types?: readonly string[]; volumes?: readonly string[] },
  reason: string,
): Promise<boolean> {
  const [, volume, storage] = MISSING_FILE.exec(reason) ?? [];
  if (!volume || !at || !(volumes?.includes(volume) || types?.some((type) => REPEATABLE.test(type)))) return false;
  const storages = await attempt(readStorages(job, at.node));
  return storages instanceof Failure || storageNamed(storages, storage)?.shared !== false;
}
