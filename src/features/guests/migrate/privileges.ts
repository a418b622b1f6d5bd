import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';
import { RECOVER_PRIVILEGES } from '../recover/index.ts';

export const PRIVILEGES = {
  main: { level: 'operate', guest: ['VM.Migrate', 'VM.Audit'] },
  storage: { level: 'provision', guest: ['VM.Config.Disk'], storage: ['Datastore.AllocateSpace'] },
  recover: RECOVER_PRIVILEGES,
  /** Without these, a warning says that the target was not checked. */
  checks: { ...TO_SEE.storages, ...TO_SEE.bridges, ...TO_SEE.nodes, ...TO_SEE.cluster },
} as const satisfies Privileges;
