import * as z from 'zod';
import { inline } from '../../../core/text.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests, proxmoxValue } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { defineView } from '../../../toolkit/view.ts';
import { configure, configureFields } from './configure.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoConfigure } from './undo.ts';

const view = defineView(configureFields, {
  blocks: ({ changes, pending, ...guest }) => [
    guestLine(guest) + (changes.length === 0 ? ', already so' : ''),
    ...changes.map(({ key, before = 'none', after = 'none' }) => `  ${key}: ${inline(before)} → ${inline(after)}`),
    ...(pending.length > 0 ? [`  pending until a reboot: ${pending.join(', ')}`] : []),
  ],
});

export const configureTool = defineChange({
  name: 'pve_configure',
  title: 'Change guest settings',
  description:
    'Change guests\' settings and disks; returns changes, and what is pending until a reboot (pve_power). Merges into property strings: net0 "tag=30" keeps the MAC, "tag=" drops the tag.',
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main, PRIVILEGES.cpu, PRIVILEGES.memory)}.`,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    set: z
      .record(z.string(), proxmoxValue)
      .optional()
      .describe('Config keys, e.g. {"cores":4,"memory":"8G"}; also pool, ha (true, false), tags "+a,-b"'),
    unset: z.array(z.string()).optional().describe("Keys to remove. A disk becomes unusedN; unusedN's data is deleted"),
    resize: z.record(z.string(), proxmoxValue.transform(String)).optional().describe('Grow disks: {"scsi0":"+10G"}'),
    move: z.record(z.string(), z.string()).optional().describe('Disk to storage; frees the source'),
    template: z.boolean().optional().describe('Make it a template, for good'),
  },
  operation: configure,
  reverser: undoConfigure,
  view: manyView(view),
});
