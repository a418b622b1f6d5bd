import * as z from 'zod';
import { apart } from '../../../toolkit/apart.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { identifier, manyGuests } from '../../../toolkit/parameters.ts';
import { EACH_GUEST } from '../../../toolkit/returns.ts';
import { migrateOrRecover } from './operation.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoMigration } from './undo.ts';
import { migrationsView } from './view.ts';

export const migrateTool = defineChange({
  name: 'pve_migrate',
  title: 'Move guests to another node',
  description:
    "Move guests and their local disks to another node, and verify that they arrived. To empty a node use pve_drain; to move only disks, pve_configure. Running VMs move live; running containers restart. A local ISO, an unmapped device or a missing bridge blocks a move. `storage` receives all local disks, and is refused for HA guests. `recover` is for a dead node: it needs SSH, quorum and the user's confirmation that the node is off. It can recover local disks only from a replica or backup. pve_undo moves guests back.",
  returns: `\`taken_along\` lists guests that HA affinity moved too. \`replica_time\` is the time of a \`recovered\` guest's data, if that comes from a replica. ${EACH_GUEST}`,
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['alters'],
  parameters: {
    vmid: manyGuests,
    target: identifier('Destination node. Default: chosen by replicas, HA priority, then free memory.'),
    storage: identifier('Storage on the target. Default: the same names.'),
    apart,
    parallel: z
      .int()
      .min(1)
      .max(16)
      .optional()
      .describe('Moves at once. Default: 4, but containers with a common tag restart in turn.'),
    recover: z.boolean().optional().describe("Give a dead node's guests to others, stopped."),
  },
  operation: migrateOrRecover,
  reverser: undoMigration,
  view: migrationsView,
});
