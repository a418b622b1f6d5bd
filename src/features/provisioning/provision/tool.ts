import * as z from 'zod';
import { manyResult } from '../../../jobs/guests/each-guest.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { identifier, pool, proxmoxValue } from '../../../toolkit/parameters.ts';
import { beyond, inWords } from '../../../toolkit/privileges.ts';
import { CLONE_PRIVILEGES } from '../clone/index.ts';
import { PRIVILEGES } from './privileges.ts';
import { provision } from './provision.ts';
import { view } from './view.ts';

const MAX_COUNT = 100;

const word = (description: string): z.ZodOptional<z.ZodString> => z.string().trim().optional().describe(description);

const { main, cores, memory, network, commands } = PRIVILEGES;

export const provisionTool = defineChange({
  name: 'pve_provision',
  title: 'Provision running guests',
  description:
    'Make running guests from a template or image: place, set up, start, await cloud-init, return addresses. verified means that a guest booted and reports its address, not that it can be reached. A guest that fails is removed; repeating the call makes only the missing. pve_clone only copies.',
  privileges: PRIVILEGES,
  needs: `Needs pve_clone's privileges, ${inWords(beyond(CLONE_PRIVILEGES.main, cores, memory, network, main, commands))}.`,
  effects: ['write'],
  destructive: false,
  idempotent: false,
  parameters: {
    from: z.string().trim().describe('Template id or name, or image file'),
    name: z.string().trim().describe('Unused DNS name'),
    count: z.int().min(1).max(MAX_COUNT).optional().describe('Makes NAME-1, NAME-2…'),
    node: word('Comma list (spread by room)'),
    cores: z.int().min(1).optional().describe('CPUs'),
    memory: word('As 4G'),
    disk: word('Boot disk, as 40G'),
    storage: identifier('For disks'),
    bridge: identifier('For net0'),
    vlan: z.int().min(1).max(4094).optional().describe('For net0'),
    ip: word('dhcp, first CIDR, or comma list'),
    gateway: word('With ip'),
    user: word('Cloud-init user'),
    ssh_keys: z.array(z.string()).optional().describe('Public keys'),
    tags: z.array(z.string()).optional().describe('To add'),
    pool,
    config: z.record(z.string(), proxmoxValue).optional().describe('More config keys'),
    run: z
      .string()
      .refine((text) => !text.includes('\0'), 'cannot hold a NUL character')
      .optional()
      .describe('Shell script, run last as root'),
    keep_on_failure: z.boolean().optional().describe('Keep failed guests'),
  },
  operation: provision,
  view: { ...manyView(view), fields: manyResult },
});
