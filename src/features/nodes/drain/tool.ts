import * as z from 'zod';
import { apart } from '../../../toolkit/apart.ts';
import { editFirstLine } from '../../../toolkit/blocks.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { plainName } from '../../../toolkit/parameters.ts';
import { beyond, inWords } from '../../../toolkit/privileges.ts';
import { defineView } from '../../../toolkit/view.ts';
import { migrationsView } from '../../guests/migrate/index.ts';
import { drain, drainFields } from './drain.ts';
import { PRIVILEGES } from './privileges.ts';

export const drainTool = defineChange({
  name: 'pve_drain',
  title: 'Empty a node for maintenance',
  description:
    'Move every guest off a node for maintenance, placing them by capacity and HA rules. For chosen guests use pve_migrate; for updates, pve_maintain. VMs move live, running containers restart, and stopped guests move too. A guest with no valid destination stays and is reported. It sets no maintenance mode, so HA and later calls may place guests there again. `reboot` needs confirmation, and is refused unless all can leave and quorum holds. pve_undo brings guests back.',
  returns:
    "`rebooted` is true once the node has rejoined; after 30 minutes that fails. `results` has each guest's status and node.",
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)}; \`reboot\` needs ${inWords(beyond(PRIVILEGES.main, PRIVILEGES.reboot))}.`,
  effects: ['write'],
  consequences: ['alters'],
  parameters: {
    node: plainName.describe('Node to empty.'),
    targets: z.array(plainName).max(64).optional().describe('Destination nodes. Default: all others.'),
    apart,
    reboot: z.boolean().optional().describe('Then reboot the node.'),
  },
  operation: drain,
  view: {
    ...defineView(drainFields, {
      blocks(result) {
        const { node, empty, rebooted, results } = result;
        const state = empty === undefined ? 'may still have guests' : empty ? 'is empty' : 'is not empty';
        const headline = `${node} ${state}${rebooted ? ', has rebooted and has rejoined' : ''}`;
        if (results.length === 0) return [`${headline}; no guest was moved`];
        return editFirstLine(migrationsView.blocks(result), (tally) => `${headline}: ${tally}`);
      },
    }),
    shrink: (result, room) => migrationsView.shrink?.(result, room) ?? { kept: result },
  },
});
