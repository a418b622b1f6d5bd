import * as z from 'zod';
import { plural } from '../../../core/text.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { oneGuest } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { consoleFields, useConsole } from './console.ts';
import { PRIVILEGES } from './privileges.ts';

export const consoleTool = defineChange({
  name: 'pve_console',
  title: "See and type at a VM's screen",
  description:
    'Return a PNG screenshot of a running VM, after typing if asked. Use it for installers, boot failures and VMs without a guest agent; otherwise prefer pve_agent_exec. text is typed first, then keys, on a US layout; omit both to only look. Input acts on the VM at once, and is never logged or resent.',
  privileges: PRIVILEGES,
  effects: ['exec'],
  consequences: ['runs'],
  confirms: false,
  parameters: {
    vmid: oneGuest,
    text: z.string().max(4000).optional().describe('ASCII to type; \\n is Enter.'),
    keys: z
      .array(z.string())
      .max(200)
      .optional()
      .describe('Key names or chords, such as ["down","enter","ctrl-alt-f2"].'),
  },
  operation: useConsole,
  view: defineView(consoleFields, {
    blocks: (shot) => [
      `${guestLine(shot)}: a picture of its ${shot.width}×${shot.height} screen${shot.keys_sent > 0 ? `, after ${plural(shot.keys_sent, 'key')}` : ''}`,
    ],
  }),
});
