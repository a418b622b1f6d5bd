import type { Privileges } from '../../../toolkit/privileges.ts';
import { POWER_PRIVILEGES } from '../power/index.ts';

export const PRIVILEGES = {
  main: { level: 'provision', guest: ['VM.Allocate', 'VM.Audit'] },
  stop: POWER_PRIVILEGES.main,
} as const satisfies Privileges;
