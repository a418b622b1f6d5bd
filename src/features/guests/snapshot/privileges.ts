import type { Privileges } from '../../../toolkit/privileges.ts';
import { POWER_PRIVILEGES } from '../power/index.ts';

export const PRIVILEGES = {
  main: { level: 'operate', guest: ['VM.Snapshot', 'VM.Audit'] },
  /** For a login that may roll back, but not make or delete snapshots. */
  rollback: { instead: true, guest: ['VM.Snapshot.Rollback', 'VM.Audit'] },
  /** A rollback restarts a guest that was running. */
  restart: POWER_PRIVILEGES.main,
} as const satisfies Privileges;
