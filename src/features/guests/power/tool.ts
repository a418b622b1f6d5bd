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
  title: 'Start or stop guests',
  description: 'Change the power state of guests and verify it; already so is done. Use pve_guest to only look.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    action: powerAction.describe('shutdown and reboot are clean; stop and reset cut power; suspend pauses a VM'),
    ...fanOut,
  },
  operation: power,
  reverser: undoPower,
  view: manyView(
    defineView(powerFields, { blocks: (guest) => [guestLine(guest) + (guest.already ? ' already' : '')] }),
  ),
});
