import { defineChange } from '../../../toolkit/define-change.ts';
import { fanOut } from '../../../toolkit/fan-out.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { manyGuests } from '../../../toolkit/parameters.ts';
import { EACH_GUEST } from '../../../toolkit/returns.ts';
import { defineView } from '../../../toolkit/view.ts';
import { power, powerAction, powerFields } from './power.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoPower } from './undo.ts';

export const powerTool = defineChange({
  name: 'pve_power',
  title: 'Start, stop or reboot guests',
  description:
    'Start, stop, reboot or pause guests, and verify the new state, also under HA. A guest already in that state counts as success. To only look use pve_guest; to restart a service, pve_agent_exec. `shutdown` fails if the OS is still up after 180 s, whatever the `timeout`. `stop` and `reset` cut the power, losing unsaved data. Containers cannot `reset` or `suspend`. pve_undo restores the earlier power state.',
  returns: EACH_GUEST,
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['alters'],
  parameters: {
    vmid: manyGuests,
    action: powerAction.describe('Prefer `shutdown` to `stop`. `suspend` pauses in memory.'),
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
