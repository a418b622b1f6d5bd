import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: {},
  othersTask: { level: 'admin', node: ['Sys.Modify', 'Sys.Audit'] },
} as const satisfies Privileges;
