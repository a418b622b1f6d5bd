import type { Needs } from '../../../../toolkit/privileges.ts';

/** Uploads the ISO, and puts it in a drive. */
export const USER_DATA_NEEDS = {
  level: 'provision',
  guest: ['VM.Config.CDROM'],
  storage: ['Datastore.AllocateTemplate'],
} as const satisfies Needs;
