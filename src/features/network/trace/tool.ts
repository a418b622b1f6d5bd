import * as z from 'zod';
import { defineReading } from '../../../toolkit/definition.ts';
import { PRIVILEGES } from './privileges.ts';
import { readTrace } from './result.ts';
import { view } from './view.ts';

const trimmed = z.string().trim();

export const traceTool = defineReading({
  name: 'pve_trace',
  title: 'Trace a connection',
  description:
    "Find out why one machine can or cannot reach another. It checks power, link, bridge, VLAN, subnet, gateway and both ends' Proxmox firewalls, and sends no packet. The verdict is allowed, blocked or unknown, with the deciding rule or setting and the call that changes it. Switches, routers and firewalls inside guests are only named. `from` opens the connection; swap the ends for the other direction. A guest agent also shows whether `port` listens. To see all rules use pve_list.",
  returns: '`verdict` covers only what Proxmox controls. `outside` names the rest, which was not checked.',
  privileges: PRIVILEGES,
  parameters: {
    from: trimmed.describe('Sender: guest id or name, node, or IP address.'),
    to: trimmed.describe('Receiver, in the same forms.'),
    port: trimmed.optional().describe('Port, list, range or name such as ssh. Default: a ping.'),
    proto: trimmed.optional().describe('Such as udp. Default: tcp for a port number.'),
  },
  read: async (input, call) => ({ fields: await readTrace(call, input) }),
  view,
});
