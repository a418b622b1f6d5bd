import { label } from '../../../cluster/guest.ts';
import type { Journey } from '../../../cluster/placement/journey.ts';
import type { Write } from '../../../jobs/write.ts';
import { type ApiRequest, type GuestAddress, guestPath } from '../../../pve/request.ts';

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
