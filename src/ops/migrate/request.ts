import { type ApiRequest, type GuestAddress, guestPath } from '../../pve/request.ts';
import { label } from '../guest.ts';
import type { Write } from '../jobs/write.ts';

export interface Journey {
  target: string;
  mode: 'live' | 'restart' | 'offline';
  /** Where its local disks go. By default, to the storages of the same names. */
  storage?: string;
  localDisks?: boolean;
}

export const MIGRATION_TASKS = ['qmigrate', 'vzmigrate'];

export function migrateRequest(guest: GuestAddress, { target, mode, storage, localDisks }: Journey): ApiRequest {
  const live = mode === 'live' ? { online: true, 'with-local-disks': localDisks || undefined } : {};
  const how =
    guest.type === 'vm'
      ? { ...live, targetstorage: storage }
      : { restart: mode === 'restart' || undefined, 'target-storage': storage };
  return { method: 'POST', path: guestPath(guest, '/migrate'), params: { target, ...how } };
}

export function migrateWrite(guest: GuestAddress & { name?: string }, journey: Journey): Write {
  return {
    request: migrateRequest(guest, journey),
    at: guest,
    types: [...MIGRATION_TASKS, 'hamigrate'],
    doing: `migrating ${label(guest)} to ${journey.target}`,
    did: `migrated ${label(guest)} to ${journey.target}`,
  };
}

/** What the login needs on the guest. */
export function migrationPrivileges({ storage }: Pick<Journey, 'storage'>): string[] {
  return storage ? ['VM.Migrate', 'VM.Config.Disk'] : ['VM.Migrate'];
}
