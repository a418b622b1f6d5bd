import { AUDIT } from '../../../pve/privileges.ts';
import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { ...TO_SEE.nodes, ...TO_SEE.guests },
  cluster: TO_SEE.cluster,
  storages: TO_SEE.storages,
  agents: TO_SEE.agents,
  disks: TO_SEE.disks,
  bridges: TO_SEE.bridges,
  backups: TO_SEE.backups,
  updates: TO_SEE.updates,
  mappings: { level: 'read', mapping: [AUDIT.mapping] },
  snippets: { level: 'admin', storage: ['Datastore.Allocate'] },
} as const satisfies Privileges;
