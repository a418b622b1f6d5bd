import * as z from 'zod';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { guestReference, identifier, newid, pool } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { clone, cloneFields } from './clone.ts';
import { PRIVILEGES } from './privileges.ts';

export const cloneTool = defineChange({
  name: 'pve_clone',
  title: 'Clone a guest',
  description:
    'Clone a template, VM or container into a new, stopped guest; start it with pve_power. Static IPs are copied.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: false,
  idempotent: false,
  confirms: false,
  parameters: {
    vmid: guestReference.describe('Source id or name'),
    name: z.string().trim().optional().describe('Unused DNS name (SOURCE-NEWID)'),
    newid,
    target: identifier("Node (the source's); migrates there if disks are local"),
    storage: identifier("For a full clone's disks (the source's)"),
    full: z.boolean().optional().describe('Default: linked if possible, else full'),
    snapname: identifier('Snapshot to clone; running containers need one'),
    pool,
  },
  operation: clone,
  view: defineView(cloneFields, {
    blocks: (guest) => [`${guestLine(guest)}, ${guest.linked ? 'linked' : 'full'} clone`],
  }),
});
