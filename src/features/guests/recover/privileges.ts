import type { Needs } from '../../../toolkit/privileges.ts';

/** SSH could do without these, but a login must not gain by it what Proxmox denies it. */
export const PRIVILEGES = {
  level: 'operate',
  guest: ['VM.Migrate', 'VM.Audit'],
  storage: ['Datastore.Audit'],
  cluster: ['Sys.Audit'],
} as const satisfies Needs;
