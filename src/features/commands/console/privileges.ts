import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'operate', guest: ['VM.Console', 'VM.Audit'] },
} as const satisfies Privileges;
