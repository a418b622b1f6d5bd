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
  title: 'Create a guest',
  description:
    'Create a VM (blank, ISO or cloud image) or unprivileged container. Get images with pve_download; copy guests with pve_clone.',
  privileges: PRIVILEGES,
  effects: ['write'],
  destructive: false,
  idempotent: false,
  confirms: false,
  parameters: {
    type: guestSummary.shape.type.describe('Kind'),
    name: z.string().trim().describe('Unused DNS name'),
    image: z.string().trim().optional().describe('Volume id or file name; containers need one'),
    newid,
    node: identifier("Default: the image's, or the freest"),
    cores: z.int().min(1).optional().describe('VM 2, container 1'),
    memory: z.string().trim().optional().describe('VM 2G, container 512M'),
    disk: z.string().trim().optional().describe("VM 32G, container 8G, or the cloud image's"),
    storage: identifier('For disks (chosen)'),
    bridge: identifier('Default: vmbr0'),
    vlan: z.int().min(1).max(4094).optional().describe('VLAN tag'),
    pool,
    config: z
      .record(z.string(), proxmoxValue)
      .optional()
      .describe('Config keys merged over the defaults, e.g. sshkeys, ciuser, tags'),
    start: z.boolean().optional().describe('Start it'),
  },
  operation: createGuest,
  view: defineView(guestSummary, { blocks: (guest) => [guestLine(guest)] }),
});
