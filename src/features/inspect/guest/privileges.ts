import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: TO_SEE.guests,
  agent: TO_SEE.agents,
  backups: TO_SEE.backups,
} as const satisfies Privileges;
