import type { Privileges } from '../../../toolkit/privileges.ts';
import { MIGRATE_PRIVILEGES } from '../../guests/migrate/index.ts';
import { POWER_PRIVILEGES } from '../../guests/power/index.ts';
import { DRAIN_PRIVILEGES } from '../drain/index.ts';

export const PRIVILEGES = {
  main: { ...DRAIN_PRIVILEGES.reboot, guest: MIGRATE_PRIVILEGES.main.guest },
  checks: MIGRATE_PRIVILEGES.checks,
  stay: { level: 'admin', guest: POWER_PRIVILEGES.main.guest },
  upgrade: { level: 'admin', node: ['Sys.Modify'] },
  ceph: { level: 'admin', cluster: ['Sys.Modify'] },
} as const satisfies Privileges;
