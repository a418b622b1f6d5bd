import * as z from 'zod';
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
    'Move all guests and templates off a node, by capacity, storage and HA rules. VMs move live; running containers restart; any that cannot move stay running. pve_undo brings them back; for single guests use pve_migrate.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main)}; reboot ${inWords(beyond(PRIVILEGES.main, PRIVILEGES.reboot))}.`,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    node: plainName.describe('Node to empty'),
    targets: z.array(plainName).max(64).optional().describe('Nodes to use (all others)'),
    apart: z.array(z.string().trim()).max(64).optional().describe("Selectors; each one's guests go to different nodes"),
    reboot: z.boolean().optional().describe('Then reboot, if empty and quorum holds'),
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
