import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'provision', storage: ['Datastore.AllocateTemplate', 'Datastore.Audit'], node: ['Sys.AccessNetwork'] },
  /** Early releases of 8 lack the main use's privilege for the node, and later ones still accept these. */
  asAdministrator: {
    instead: true,
    storage: ['Datastore.AllocateTemplate', 'Datastore.Audit'],
    cluster: ['Sys.Audit', 'Sys.Modify'],
  },
} as const satisfies Privileges;
