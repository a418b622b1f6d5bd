import * as z from 'zod';
import { inline } from '../../../core/text.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine, pendingHint } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests, proxmoxValue } from '../../../toolkit/parameters.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { EACH_GUEST } from '../../../toolkit/returns.ts';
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
    "Change guests' settings and disks, and return old and new values. For another node use pve_migrate; for firewall rules, pve_firewall. It applies `set` and `unset`, then `resize`, `move` and `template`; a failure keeps the earlier steps. `set` edits only the options given, so setting net0 to `tag=30` keeps its MAC. Unsetting a disk detaches it. Unsetting `unusedN` deletes its data, after confirmation. pve_undo reverts settings and moves, but not resizes.",
  returns: `\`pending\` lists what applies only after a reboot. ${EACH_GUEST}`,
  privileges: PRIVILEGES,
  needs: `Needs ${inWords(PRIVILEGES.main, PRIVILEGES.cpu, PRIVILEGES.memory)}.`,
  effects: ['write'],
  consequences: ['alters', 'deletes'],
  parameters: {
    vmid: manyGuests,
    set: z
      .record(z.string(), proxmoxValue)
      .optional()
      .describe(
        'Config keys (see pve_api_describe), pool or ha: {"memory":"8G","tags":"+add,-drop","ha":true}. A new 32G disk: {"scsi1":"tank:32"}. env takes NAME=value or -NAME lines.',
      ),
    unset: z.array(z.string()).optional().describe('Config keys to remove.'),
    resize: z
      .record(z.string(), proxmoxValue.transform(String))
      .optional()
      .describe('Disks to grow: {"scsi0":"+10G"}.'),
    move: z.record(z.string(), z.string()).optional().describe('Disks to move, deleting the source: {"scsi0":"tank"}.'),
    template: z.boolean().optional().describe('Convert to a template, irreversibly.'),
  },
  operation: configure,
  reverser: undoConfigure,
  view: manyView(view),
});
