import { type Privileges, TO_SEE } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: TO_SEE.guests,
  nodes: { ...TO_SEE.nodes, instead: true },
} as const satisfies Privileges;
