import * as z from 'zod';
import { guestSummary } from '../../../cluster/guest.ts';
import { defineChange } from '../../../toolkit/define-change.ts';
import { guestLine, pendingHint } from '../../../toolkit/format.ts';
import { manyView } from '../../../toolkit/many-view.ts';
import { identifier, manyGuests } from '../../../toolkit/parameters.ts';
import { defineView } from '../../../toolkit/view.ts';
import { firewall } from './firewall.ts';
import { firewallAction } from './intent.ts';
import { firewallFields } from './outcome.ts';
import { PRIVILEGES } from './privileges.ts';
import { undoFirewall } from './undo.ts';

const view = defineView(firewallFields, {
  blocks(fields) {
    const { node, changes, in_force, traffic, verdict, decided_by = [], pending = [] } = fields;
    const guest = guestSummary.safeParse(fields).data;
    const subject = guest ? guestLine(guest) : node ? `node ${node}` : 'the cluster';
    const where = fields.firewall === 'cluster' && !in_force ? ' on every node' : '';
    const state =
      in_force === undefined ? '' : `; the ${fields.firewall}'s firewall is ${in_force ? '' : 'not '}in force${where}`;
    return [
      `${subject}${state}${changes.length > 0 ? '. These steps were taken:' : '. Nothing had to be changed.'}`,
      ...changes.map((change) => `- ${change}`),
      ...(verdict
        ? [`verdict for ${traffic}: ${verdict}${decided_by.length > 0 ? ` (deciding: ${decided_by.join('; ')})` : ''}`]
        : []),
      ...(fields.trace ? [`the whole way is ${fields.trace.verdict}: ${fields.trace.reason}`] : []),
      ...(pending.length > 0 ? [`pending until a reboot: ${pending.join(', ')}`] : []),
      ...pendingHint(pending),
    ];
  },
});

const text = (description: string): z.ZodOptional<z.ZodString> => z.string().trim().optional().describe(description);

export const firewallTool = defineChange({
  name: 'pve_firewall',
  title: 'Allow or block traffic',
  description:
    "Allow or block traffic, remove a rule, or turn a firewall on or off, and verify the verdict. To only look use pve_trace. Without `vmid` or `node` it edits the cluster's firewall, which covers nodes only. `remove` takes a `position`, or the exact `port` and `peer`. It refuses to cut off this server, corosync, storage or migration. A rule acts only while its firewall is enabled. Node and cluster rules, `enable` and `disable` need confirmation. pve_undo reverts it.",
  returns:
    '`verdict` is what this firewall now does with `traffic`; `partly` means that an exception comes first. `trace` covers the whole way to or from a guest or node. Nodes apply changes within 10 s.',
  privileges: PRIVILEGES,
  needs: 'Needs VM.Config.Network, VM.Audit; for hosts Sys.Modify, Sys.Audit.',
  effects: ['write'],
  consequences: ['alters'],
  parameters: {
    action: firewallAction.describe("`enable` also covers a guest's NICs."),
    vmid: manyGuests.optional(),
    node: identifier('Node, instead of `vmid`.'),
    port: text('Ports or a service (`80,8000-8100`, `ssh`). Default: all.'),
    proto: text('Protocol. Default: tcp with a port, else all.'),
    peer: text('Other end: address, CIDR, guest, node, alias or +ipset. Default: any.'),
    direction: z.enum(['in', 'out']).optional().describe('Default: in.'),
    position: z.int().min(0).optional().describe('Index of the rule to add (default: 0) or remove.'),
    comment: z.string().trim().max(255).optional().describe("The new rule's comment."),
  },
  operation: firewall,
  reverser: undoFirewall,
  view: manyView(view),
});
