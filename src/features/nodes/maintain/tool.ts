import * as z from 'zod';
import { apart } from '../../../toolkit/apart.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { maintain } from './maintain.ts';
import { PRIVILEGES } from './privileges.ts';
import { maintainView } from './view.ts';
import { rebootMode } from './work.ts';

export const maintainTool = defineChange({
  name: 'pve_maintain',
  title: 'Update and reboot nodes',
  description:
    'Update and reboot nodes one at a time: move running guests off, upgrade, reboot, wait for HA and Ceph, and bring the guests back. Moved containers restart. `reboot=never` moves no guest; `upgrade=false reboot=always` only reboots. To only empty a node use pve_drain. Needs confirmation. Refused if quorum or Ceph would suffer, a backup runs, or a guest cannot move and is not in `stay`. The first failure stops it; repeating the call goes on, and reboots no node twice.',
  returns: "`nodes` has each node's status, what was done, and what is `left_behind` after a failure.",
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main, PRIVILEGES.stay, PRIVILEGES.upgrade)}.`,
  effects: ['admin'],
  consequences: ['alters', 'fetches'],
  parameters: {
    node: z.string().trim().max(4096).describe('Node names (`pve1,pve2`), or `all`.'),
    upgrade: z.boolean().optional().describe('Run dist-upgrade, which needs SSH. Default: true if SSH is on.'),
    reboot: rebootMode.optional().describe('Default: auto, which reboots for a new kernel.'),
    apart,
    stay: z
      .string()
      .trim()
      .optional()
      .describe(
        'Selector of guests that stop for the reboot and start again, instead of moving. On a standalone node, all do.',
      ),
  },
  operation: maintain,
  view: maintainView,
});
