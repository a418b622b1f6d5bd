import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'provision', storage: ['Datastore.AllocateTemplate', 'Datastore.Audit'] },
  /** The room on the node that receives the file. */
  checks: { level: 'read', node: ['Sys.Audit'], cluster: ['Sys.Audit'] },
} as const satisfies Privileges;
