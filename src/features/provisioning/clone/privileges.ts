import type { Privileges } from '../../../toolkit/privileges.ts';
import { MIGRATE_PRIVILEGES } from '../../guests/migrate/index.ts';

export const PRIVILEGES = {
  main: {
    level: 'provision',
    source: ['VM.Clone', 'VM.Audit'],
    guest: ['VM.Allocate', 'VM.Audit'],
    storage: ['Datastore.AllocateSpace'],
    bridge: ['SDN.Use'],
  },
  /** For the tags that put a copy into the server's scope. */
  tags: { level: 'provision', guest: ['VM.Config.Options'] },
  /** For a VM with mapped devices or directories. */
  mappings: { mapping: ['Mapping.Use'] },
  /** Local disks reach another node by migration. */
  target: MIGRATE_PRIVILEGES.main,
} as const satisfies Privileges;
