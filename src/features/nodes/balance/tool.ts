import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { balance } from './balance.ts';
import { PRIVILEGES } from './privileges.ts';
import { balanceView } from './view.ts';

export const balanceTool = defineChange({
  name: 'pve_balance',
  title: "Even out the nodes' load",
  description:
    "Even out the nodes' memory and CPU, by the last hour's load, with the fewest migrations. For chosen moves use pve_migrate. It prefers live moves on shared disks; a moved container restarts. It obeys HA rules and replication, and moves nothing if the nodes are within 10 percentage points. Guests outside `select` stay, but count as load. Over 10 moves need confirmation. A running migration can block it. pve_undo moves guests back.",
  returns:
    '`nodes` has the usual load before, and that expected after. `spread` is the fullest node less the emptiest. `reason` says why nothing moved.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['alters'],
  parameters: {
    select: z.string().trim().min(1).optional().describe('Selector of guests that may move (`type:vm`). Default: all.'),
    apart: z.array(z.string().trim()).max(64).optional().describe('Selectors whose guests must not share a node.'),
    max_moves: z.int().min(1).optional().describe('Most guests to move. Default: as many as help.'),
  },
  operation: balance,
  view: balanceView,
});
