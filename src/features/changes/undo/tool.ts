import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';
import { PRIVILEGES } from './privileges.ts';
import { undo, undoFields } from './undo.ts';

export const undoTool = defineChange({
  name: 'pve_undo',
  title: 'Undo a change',
  description:
    'Revert a change of settings, power, node, or a new guest or snapshot (by deleting it). Refuses if changed since. pve_list kind changes shows ids.',
  privileges: PRIVILEGES,
  needs: 'Needs the privileges of the reverse step.',
  effects: ['write'],
  destructive: true,
  idempotent: false,
  parameters: { change: z.string().trim().describe('Change id from a result') },
  operation: undo,
  view: defineView(undoFields, {
    blocks: ({ undone, not_undone, results }) => [
      undone.join('; '),
      ...results.map(
        ({ pending = [], ...guest }) =>
          guestLine(guest) + (pending.length > 0 ? `; pending until a reboot: ${pending.join(', ')}` : ''),
      ),
      ...not_undone.map((what) => `cannot be undone: ${what}`),
    ],
  }),
});
