import { power, powerAction, powerFields } from '../../ops/power.ts';
import { defineChange } from '../define-change.ts';
import { fanOut } from '../fan-out.ts';
import { guestLine } from '../format.ts';
import { manyView } from '../many-view.ts';
import { manyGuests } from '../parameters.ts';
import { defineView } from '../view.ts';

export const powerTool = defineChange({
  name: 'pve_power',
  title: 'Start or stop guests',
  description:
    'Change the power state of guests and verify it; already so is done. Use pve_guest to only look. Needs VM.PowerMgmt.',
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: {
    vmid: manyGuests,
    action: powerAction.describe('shutdown and reboot are clean; stop and reset cut power; suspend pauses a VM'),
    ...fanOut,
  },
  operation: power,
  view: manyView(defineView(powerFields, { text: (guest) => guestLine(guest) + (guest.already ? ' already' : '') })),
});
