import { defineReading } from '../../../toolkit/definition.ts';
import { oneGuest } from '../../../toolkit/parameters.ts';
import { readGuestDetails } from './guest-details.ts';
import { PRIVILEGES } from './privileges.ts';
import { view } from './view.ts';

export const guestTool = defineReading({
  name: 'pve_guest',
  title: 'Inspect one VM or container',
  description:
    "Show one VM or container in depth: live state, config, pending changes, IP addresses, OS, filesystems, snapshots, last backup, HA and firewall. For several guests use pve_list; to learn why one fails, pve_diagnose. `vmid` is found on any node; a name must match whole and be unique. A VM's addresses, OS and filesystems need its running guest agent. Secrets are redacted.",
  returns: 'Sizes are bytes, `cpu` is percent and `uptime` is seconds.',
  privileges: PRIVILEGES,
  parameters: { vmid: oneGuest },
  read: async ({ vmid }, call) => ({ fields: await readGuestDetails(call, vmid) }),
  view,
});
