import { defineReading } from '../../../toolkit/definition.ts';
import { oneGuest } from '../../../toolkit/parameters.ts';
import { readGuestDetails } from './guest-details.ts';
import { PRIVILEGES } from './privileges.ts';
import { view } from './view.ts';

export const guestTool = defineReading({
  name: 'pve_guest',
  title: 'Inspect a guest',
  description:
    "One guest's live state, config, pending changes, IP addresses, OS, filesystem use, snapshots, last backup, HA and firewall. For many use pve_list.",
  privileges: PRIVILEGES,
  parameters: { vmid: oneGuest },
  read: async ({ vmid }, call) => ({ fields: await readGuestDetails(call, vmid) }),
  view,
});
