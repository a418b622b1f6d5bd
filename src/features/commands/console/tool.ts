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
    "Screenshot a VM's screen, typing first if asked: for installers, boot failures and VMs without an agent. Otherwise use pve_agent_exec. Keys act as at a US keyboard.",
  privileges: PRIVILEGES,
  effects: ['exec'],
  destructive: true,
  idempotent: false,
  confirms: false,
  parameters: {
    vmid: oneGuest,
    text: z.string().max(4000).optional().describe('ASCII to type; \\n is Enter'),
    keys: z.array(z.string()).max(200).optional().describe('Pressed after text: ["down","enter","ctrl-alt-f2"]'),
  },
  operation: useConsole,
  view: defineView(consoleFields, {
    blocks: (shot) => [
      `${guestLine(shot)}: its ${shot.width}×${shot.height} screen${shot.keys_sent > 0 ? `, after ${plural(shot.keys_sent, 'key')}` : ''}`,
    ],
  }),
});
