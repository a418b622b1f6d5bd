import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: TO_SEE.nodes,
  cluster: TO_SEE.cluster,
  guests: TO_SEE.guests,
  storages: TO_SEE.storages,
  updates: TO_SEE.updates,
} as const satisfies Privileges;
