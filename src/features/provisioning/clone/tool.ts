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
    'Copy a template, VM or container to a new, stopped guest. To get it configured and running use pve_provision. A template gives a linked clone, which depends on it. The clone is full if its disks go to another `storage` or node. A running container needs `snapname`. Tags and static IPs are copied. pve_undo deletes the copy.',
  returns: "`vmid` is the copy's id. Change a copied static IP with pve_configure before starting it.",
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
    full: z.boolean().optional().describe('Full clone. Default: linked if possible.'),
    snapname: identifier('Snapshot to copy from.'),
    pool,
  },
  operation: clone,
  view: defineView(cloneFields, {
    blocks: (guest) => [`${guestLine(guest)}, ${guest.linked ? 'linked' : 'full'} clone`],
  }),
});
