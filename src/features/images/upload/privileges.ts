import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'provision', storage: ['Datastore.AllocateTemplate', 'Datastore.Audit'] },
} as const satisfies Privileges;
