import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine, pendingHint } from '../../../toolkit/format.ts';
import { defineView } from '../../../toolkit/view.ts';
import { PRIVILEGES } from './privileges.ts';
import { undo, undoFields } from './undo.ts';

export const undoTool = defineChange({
  name: 'pve_undo',
  title: 'Undo an earlier change',
  description:
    'Revert an earlier change: put back settings or power state, move guests back, or delete a new guest or snapshot. It refuses if they have changed since, and names steps that cannot be undone. For deleted data use pve_restore; for running work, pve_cancel. change covers all guests of that call; pve_list with kind changes shows the ids and which are undoable.',
  privileges: PRIVILEGES,
  needs: 'Needs the privileges of the reverse step.',
  effects: ['write'],
  consequences: ['alters', 'deletes'],
  parameters: { change: z.string().trim().describe("The change id in a tool's result.") },
  operation: undo,
  view: defineView(undoFields, {
    blocks: ({ undone, not_undone, results }) => [
      `undone by these steps: ${undone.join('; ')}`,
      ...results.map(
        ({ pending = [], ...guest }) =>
          guestLine(guest) + (pending.length > 0 ? `; pending until a reboot: ${pending.join(', ')}` : ''),
      ),
      ...pendingHint(results.flatMap(({ pending = [] }) => pending)),
      ...not_undone.map((what) => `cannot be undone: ${what}`),
    ],
  }),
});
