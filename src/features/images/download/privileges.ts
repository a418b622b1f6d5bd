import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'provision', storage: ['Datastore.AllocateTemplate', 'Datastore.Audit'], node: ['Sys.AccessNetwork'] },
  /** Early releases of Proxmox VE 8 lack Sys.AccessNetwork. Later ones still accept these in its place. */
  asAdministrator: {
    instead: true,
    storage: ['Datastore.AllocateTemplate', 'Datastore.Audit'],
    cluster: ['Sys.Audit', 'Sys.Modify'],
  },
} as const satisfies Privileges;
