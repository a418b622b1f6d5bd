import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'operate', guest: ['VM.PowerMgmt', 'VM.Audit'] },
} as const satisfies Privileges;
