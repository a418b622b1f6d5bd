import * as z from 'zod';
import { inline } from '../../../core/text.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine, pendingHint } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests, proxmoxValue } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { defineView } from '../../../toolkit/view.ts';
import { configure, configureFields } from './configure.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoConfigure } from './undo.ts';

const view = defineView(configureFields, {
  blocks: ({ changes, pending, ...guest }) => [
    guestLine(guest) + (changes.length === 0 ? '; it already had these settings' : ''),
    ...changes.map(({ key, before = 'none', after = 'none' }) => `  ${key}: ${inline(before)} → ${inline(after)}`),
    ...(pending.length > 0 ? [`  pending until a reboot: ${pending.join(', ')}`] : []),
    ...pendingHint(pending),
  ],
});

export const configureTool = defineChange({
  name: 'pve_configure',
  title: 'Change guest settings and disks',
  description:
    'Change guests\' settings and disks, and return old and new values and what is pending until a reboot. To change node use pve_migrate. Give one or more of set, unset, resize, move and template. set merges into a value: net0 "tag=30" keeps the MAC. Unsetting a disk detaches it; unsetting unusedN deletes its data, after confirmation. Disks cannot shrink. pve_undo reverts settings.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main, PRIVILEGES.cpu, PRIVILEGES.memory)}.`,
  effects: ['write'],
  consequences: ['alters', 'deletes'],
  parameters: {
    vmid: manyGuests,
    set: z
      .record(z.string(), proxmoxValue)
      .optional()
      .describe('Proxmox config keys, pool or ha: {"cores":4,"memory":"8G","tags":"+add,-drop"}.'),
    unset: z.array(z.string()).optional().describe('Config keys to remove.'),
    resize: z
      .record(z.string(), proxmoxValue.transform(String))
      .optional()
      .describe('Disks to grow: {"scsi0":"+10G"}.'),
    move: z.record(z.string(), z.string()).optional().describe('Disks to move to a storage: {"scsi0":"tank"}.'),
    template: z.boolean().optional().describe('Convert to a template, for good.'),
  },
  operation: configure,
  reverser: undoConfigure,
  view: manyView(view),
});
