import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { guestReference, identifier, newid, pool } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { clone, cloneFields } from './clone.ts';
import { PRIVILEGES } from './privileges.ts';

export const cloneTool = defineChange({
  name: 'pve_clone',
  title: 'Clone a VM, container or template',
  description:
    'Copy a template, VM or container to a new, stopped guest, and return its id. To get it configured and running use pve_provision instead. A template gives a linked clone where possible; another storage, or a target away from its local disks, makes a full one. A running container needs snapname. Static IPs are copied too. pve_undo deletes the copy.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['creates'],
  confirms: false,
  parameters: {
    vmid: guestReference.describe("The source's id or name."),
    name: z.string().trim().optional().describe("Unused DNS name. Default: the source's plus the new id."),
    newid,
    target: identifier("Node for the copy. Default: the source's."),
    storage: identifier("Storage for the disks. Default: the source's."),
    full: z.boolean().optional().describe('True forces a full clone, false a linked one.'),
    snapname: identifier('Snapshot to copy from.'),
    pool,
  },
  operation: clone,
  view: defineView(cloneFields, {
    blocks: (guest) => [`${guestLine(guest)}, ${guest.linked ? 'linked' : 'full'} clone`],
  }),
});
