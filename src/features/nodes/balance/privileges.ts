import type { Privileges } from '../../../toolkit/privileges.ts';
import { MIGRATE_PRIVILEGES } from '../../guests/migrate/index.ts';

export const PRIVILEGES = {
  main: { ...MIGRATE_PRIVILEGES.main, node: ['Sys.Audit'] },
  checks: MIGRATE_PRIVILEGES.checks,
} as const satisfies Privileges;
