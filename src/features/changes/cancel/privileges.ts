import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: {},
  othersTask: { node: ['Sys.Modify', 'Sys.Audit'] },
} as const satisfies Privileges;
