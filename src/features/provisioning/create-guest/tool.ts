import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine } from '../../../toolkit/format.ts';
import { identifier, newid, pool, proxmoxValue } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { createGuest } from './create.ts';
import { devicesParameter } from './devices.ts';
import { osParameter } from './os.ts';
import { PRIVILEGES } from './privileges.ts';

export const createGuestTool = defineChange({
  name: 'pve_create_guest',
  title: 'Create a VM or container',
  description:
    'Create one VM (blank, or from an ISO, cloud image, OVA or stopped ESXi guest) or unprivileged container, stopped unless `start` is set. To copy a template use pve_clone; for a guest that is ready to log in to, pve_provision. A container needs `image`, which pve_download fetches. An import keeps its name and hardware by default. `config` wins over the other parameters. Containers and cloud images use DHCP, and have no login unless `config` gives one. A failed start keeps the guest. pve_undo deletes the new guest.',
  returns: "`vmid` is the new guest's id.",
  privileges: PRIVILEGES,
  effects: ['write'],
  consequences: ['creates'],
  confirms: false,
  parameters: {
    type: guestSummary.shape.type.describe('Kind of guest.'),
    name: z.string().trim().optional().describe('Unused DNS name. Optional to import.'),
    image: z.string().trim().optional().describe('Volume id or file name of a stored image.'),
    os: osParameter
      .optional()
      .describe(
        'Default: linux. Windows gets UEFI, a TPM, 4G, a 64G disk and any stored VirtIO CD; `start` boots its installer.',
      ),
    newid,
    node: identifier('Default: the suitable one with most free memory.'),
    cores: z.int().min(1).optional().describe('Default: 2 (container: 1).'),
    memory: z.string().trim().optional().describe('Default: 2G (container: 512M).'),
    disk: z.string().trim().optional().describe("Size. Default: 32G (container: 8G), or the cloud image's."),
    storage: identifier('Default: one with room, preferably thin.'),
    bridge: identifier('Default: vmbr0.'),
    vlan: z.int().min(1).max(4094).optional().describe('VLAN tag. Default: none.'),
    devices: devicesParameter,
    pool,
    config: z
      .record(z.string(), proxmoxValue)
      .optional()
      .describe('Other Proxmox keys, such as sshkeys, ciuser, or OCI entrypoint and env (NAME=value lines).'),
    start: z.boolean().optional().describe('Start it afterwards.'),
  },
  operation: createGuest,
  view: defineView(guestSummary, { blocks: (guest) => [guestLine(guest)] }),
});
