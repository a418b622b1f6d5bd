import type { Privileges } from '../../../toolkit/privileges.ts';
import { CONFIGURE_PRIVILEGES } from '../../guests/configure/index.ts';
import { DESTROY_PRIVILEGES } from '../../guests/destroy/index.ts';
import { MIGRATE_PRIVILEGES } from '../../guests/migrate/index.ts';
import { POWER_PRIVILEGES } from '../../guests/power/index.ts';
import { SNAPSHOT_PRIVILEGES } from '../../guests/snapshot/index.ts';

export const PRIVILEGES = {
  main: {},
  settings: CONFIGURE_PRIVILEGES.main,
  power: POWER_PRIVILEGES.main,
  node: MIGRATE_PRIVILEGES.main,
  newGuest: DESTROY_PRIVILEGES.main,
  snapshot: SNAPSHOT_PRIVILEGES.main,
} as const satisfies Privileges;
