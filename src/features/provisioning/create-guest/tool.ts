import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { identifier, newid, pool, proxmoxValue } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { createGuest } from './create.ts';
import { PRIVILEGES } from './privileges.ts';

export const createGuestTool = defineChange({
  name: 'pve_create_guest',
  title: 'Create a VM or container',
  description:
    'Create one VM (blank, or from an ISO or cloud image) or unprivileged container, and return its id. To copy a template use pve_clone or pve_provision. A container needs image, which pve_download fetches. config is merged over the defaults; ostype win11 brings UEFI, a TPM and 4G. A taken name or an existing disk is refused. pve_undo deletes the guest.',
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['creates'],
  confirms: false,
  parameters: {
    type: guestSummary.shape.type.describe('Kind of guest.'),
    name: z.string().trim().describe('Unused DNS name.'),
    image: z
      .string()
      .trim()
      .optional()
      .describe('Stored ISO, cloud image or container template: volume id or file name.'),
    newid,
    node: identifier('Default: the suitable one with most free memory.'),
    cores: z.int().min(1).optional().describe('CPU cores. Default: 2 (container: 1).'),
    memory: z.string().trim().optional().describe('Size with a unit. Default: 2G (container: 512M).'),
    disk: z
      .string()
      .trim()
      .optional()
      .describe("Size with a unit. Default: 32G (container: 8G), or the cloud image's."),
    storage: identifier('Storage for the disks. Default: one with room, preferably thin.'),
    bridge: identifier('Network bridge. Default: vmbr0.'),
    vlan: z.int().min(1).max(4094).optional().describe('VLAN tag. Default: none.'),
    pool,
    config: z
      .record(z.string(), proxmoxValue)
      .optional()
      .describe('Other Proxmox keys, such as ostype, tags or sshkeys.'),
    start: z.boolean().optional().describe('Start it afterwards.'),
  },
  operation: createGuest,
  view: defineView(guestSummary, { blocks: (guest) => [guestLine(guest)] }),
});
