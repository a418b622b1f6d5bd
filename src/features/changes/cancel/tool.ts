import * as z from 'zod';
import { joinFirst } from '../../../core/text.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { inWords } from '../../../toolkit/privileges.ts';
import { defineView } from '../../../toolkit/view.ts';
import { cancel, cancelFields } from './cancel.ts';
import { PRIVILEGES } from './privileges.ts';

export const cancelTool = defineChange({
  name: 'pve_cancel',
  title: 'Stop running work',
  description:
    'Stop a running call or any Proxmox task. Finished steps stay (see pve_undo); a command in a guest cannot be killed.',
  privileges: PRIVILEGES,
  needs: `Others' tasks need ${inWords(PRIVILEGES.othersTask)}.`,
  effects: ['write'],
  destructive: true,
  idempotent: true,
  parameters: { handle: z.string().trim().describe('From a running result, or a UPID') },
  operation: cancel,
  view: defineView(cancelFields, {
    blocks: ({ outcome, steps = [] }) => [
      `${outcome}${steps.length > 0 ? `. It had finished: ${joinFirst(steps, 50)}` : ''}`,
    ],
  }),
});
