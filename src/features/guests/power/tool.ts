import { defineChange } from '../../../toolkit/define-change.ts';
import { fanOut } from '../../../toolkit/fan-out.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { power, powerAction, powerFields } from './power.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoPower } from './undo.ts';

export const powerTool = defineChange({
  name: 'pve_power',
  title: 'Start, stop or reboot guests',
  description:
    'Start, stop, reboot or pause guests, and verify the new state. A guest already in that state counts as success. To only look use pve_guest; to restart a service, pve_agent_exec. shutdown and reboot give the OS 180 s; stop and reset cut the power, losing unsaved data, and stop overrules a hung shutdown. Containers cannot reset or suspend. parallel and stop_on_failure apply to several guests, each with its own result.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['alters'],
  parameters: {
    vmid: manyGuests,
    action: powerAction.describe('Prefer shutdown to stop. suspend pauses a VM in memory, until resume.'),
    ...fanOut,
  },
  operation: power,
  reverser: undoPower,
  view: manyView(
    defineView(powerFields, {
      blocks: (guest) => [guestLine(guest) + (guest.already ? ' already, so nothing was changed' : '')],
    }),
  ),
});
