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
    'Look at or type on the console of a running VM (not a container). It returns a PNG screenshot, one second after any typing. Use it for installers, boot failures and VMs without a guest agent; otherwise prefer pve_agent_exec. `text` is typed first, then `keys`, on a US layout; omit both to only look. Input acts at once, has no undo, and is never logged or resent. A serial display shows only new output.',
  privileges: PRIVILEGES,
  effects: ['exec'],
  consequences: ['runs'],
  confirms: false,
  parameters: {
    vmid: oneGuest,
    text: z.string().max(4000).optional().describe('Up to 4,000 ASCII characters; \\n is Enter.'),
    keys: z
      .array(z.string())
      .max(200)
      .optional()
      .describe('Keys or chords, such as esc, tab, down, enter, f2 or ctrl-alt-delete.'),
  },
  operation: useConsole,
  view: defineView(consoleFields, {
    blocks: (shot) => [
      `${guestLine(shot)}: a picture of its ${shot.width}×${shot.height} screen${shot.keys_sent > 0 ? `, after ${plural(shot.keys_sent, 'key')}` : ''}`,
    ],
  }),
});
