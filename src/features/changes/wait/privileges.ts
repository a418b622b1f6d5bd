import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: {},
  othersTask: TO_SEE.nodes,
} as const satisfies Privileges;
