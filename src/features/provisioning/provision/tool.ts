import * as z from 'zod';
import { manyResult } from '../../../jobs/guests/each-guest.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { identifier, pool, proxmoxValue } from '../../../toolkit/parameters.ts';
import { beyond, inWords } from '../../../toolkit/privileges.ts';
import { CLONE_PRIVILEGES } from '../clone/index.ts';
import { devicesParameter } from '../create-guest/index.ts';
import { PRIVILEGES } from './privileges.ts';
import { provision } from './provision.ts';
import { view } from './view.ts';

const MAX_COUNT = 100;

const word = (description: string): z.ZodOptional<z.ZodString> => z.string().trim().optional().describe(description);

const { main, cores, memory, network, commands } = PRIVILEGES;

export const provisionTool = defineChange({
  name: 'pve_provision',
  title: 'Provision ready, running guests',
  description:
    'Create, configure and start guests from a template or image, await cloud-init, and return their addresses. For a stopped copy use pve_clone; for an ISO, pve_create_guest. Omitted settings come from the template, or for an image from the defaults of pve_create_guest. A VM needs cloud-init for `user`, `ssh_keys` and `ip`, and the guest agent for `run`. A container takes no `user`, and needs node SSH for `run`. A guest that fails before `run` is deleted, unless `keep_on_failure` is set or the cause is unknown. A `count` over 10 needs confirmation. A repeat makes only missing guests. pve_undo deletes the guests.',
  returns:
    "`results` has each guest's status, vmid and addresses, and the output of `run`. Reachability is untested. Over 10 need confirmation.",
  privileges: PRIVILEGES,
  needs: `Needs pve_clone's privileges, ${inWords(beyond(CLONE_PRIVILEGES.main, cores, memory, network, main, commands))}.`,
  effects: ['write'],
  consequences: ['creates', 'runs'],
  parameters: {
    from: z.string().trim().describe("Template's id or name, or an image's file name."),
    name: z.string().trim().describe('Unused DNS name.'),
    count: z.int().min(1).max(MAX_COUNT).optional().describe('Default: 1. More are named NAME-1, NAME-2…'),
    node: word('Node or comma list. Default: spread out.'),
    cores: z.int().min(1).optional().describe('CPU cores.'),
    memory: word('Size, such as 4G.'),
    disk: word('Size to grow the boot disk to.'),
    storage: identifier('Disk storage.'),
    bridge: identifier("First NIC's bridge."),
    vlan: z.int().min(1).max(4094).optional().describe("First NIC's VLAN tag."),
    ip: word('dhcp, or an address to count up from, such as 192.0.2.10/24.'),
    gateway: word('For a static `ip`.'),
    user: word('Login to create.'),
    ssh_keys: z.array(z.string()).optional().describe('Public keys. Not for cloned containers.'),
    user_data: z
      .string()
      .optional()
      .describe(
        'Cloud-config or a #! script for a Linux VM, merged with `user`, `ssh_keys` and `ip`. Uploaded as an ISO (Datastore.AllocateTemplate), deleted after cloud-init (agent, Datastore.Allocate).',
      ),
    tags: z.array(z.string()).optional().describe("Tags to add to the source's."),
    devices: devicesParameter,
    pool,
    config: z.record(z.string(), proxmoxValue).optional().describe('Other Proxmox config keys.'),
    run: z
      .string()
      .refine((text) => !text.includes('\0'), 'cannot hold a NUL character')
      .optional()
      .describe('Shell script to run last, as root.'),
    keep_on_failure: z.boolean().optional().describe('Keep failed guests.'),
  },
  operation: provision,
  view: { ...manyView(view), fields: manyResult },
});
