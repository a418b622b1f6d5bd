import { AUDIT } from '../../../pve/privileges.ts';
import type { Privileges } from '../../../toolkit/privileges.ts';

export const PRIVILEGES = {
  main: { level: 'admin', cluster: ['Permissions.Modify', AUDIT.cluster], pool: [AUDIT.pool] },
  newUser: { level: 'admin', cluster: ['User.Modify', 'Realm.AllocateUser'] },
  token: { level: 'admin', cluster: ['User.Modify'] },
  newPool: { level: 'admin', pool: ['Pool.Allocate', 'Permissions.Modify'] },
} as const satisfies Privileges;
