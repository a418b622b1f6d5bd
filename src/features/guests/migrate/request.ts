import { label } from '../../../cluster/guest.ts';
import type { MigrationOptions } from '../../../cluster/placement/migration-options.ts';
import type { Write } from '../../../jobs/write.ts';
import { migrateGuestRequest } from '../../../pve/api/guest-changes.ts';
import type { Privilege } from '../../../pve/privileges.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import { PRIVILEGES } from './privileges.ts';

export const MIGRATION_TASKS = ['qmigrate', 'vzmigrate'];

export function migrateRequest(
  guest: GuestAddress,
  { target, mode, storage, localDisks, conntrack }: MigrationOptions,
): ApiRequest {
  const live =
    mode === 'live'
      ? { online: true, 'with-local-disks': localDisks || undefined, 'with-conntrack-state': conntrack || undefined }
      : {};
  const how =
    guest.type === 'vm'
      ? { ...live, targetstorage: storage }
      : { restart: mode === 'restart' || undefined, 'target-storage': storage };
  return migrateGuestRequest(guest, { target, ...how });
}

export function migrateWrite(guest: GuestAddress & { name?: string }, migration: MigrationOptions): Write {
  return {
    request: migrateRequest(guest, migration),
    at: guest,
    types: [...MIGRATION_TASKS, 'hamigrate'],
    doing: `migrating ${label(guest)} to ${migration.target}`,
    did: `migrated ${label(guest)} to ${migration.target}`,
  };
}

/** What the login needs on the guest. */
export function migrationPrivileges({ storage }: Pick<MigrationOptions, 'storage'>): Privilege[] {
  return [...PRIVILEGES.main.guest, ...(storage ? PRIVILEGES.storage.guest : [])];
}
