import type { Context } from '../../../cluster/context.ts';
import { known } from '../../../cluster/firewall/model.ts';
import type { RuleFields } from '../../../pve/api/firewall.ts';
import { callFor, type Firewalls, type Owner } from './firewalls.ts';
import { API_PORT } from './vital-traffic.ts';

// Proxmox does not tell a client which address it sees. So behind NAT or a proxy, the administrator states it, as the
// source of a rule with a certain comment.

const STATEMENT = /pve-mcp at \S+ connects from here/;

/** It names our end of the connection, so that a server on another machine does not take the rule for its own. */
function ownComment({ api }: Context): string {
  return `pve-mcp at ${api.link()?.localAddress ?? 'localhost'} connects from here`;
}

export function statesAddress({ comment = '' }: RuleFields): boolean {
  return STATEMENT.test(comment);
}

/** The ports of a node that we use. */
export function ownPorts({ api }: Context): string {
  return api.sshObjection ? String(API_PORT) : `22,${API_PORT}`;
}

/** The addresses that the hosts' rules state to be ours. */
export function statedAddresses(context: Context, { cluster, nodes }: Firewalls): string[] {
  const sources = [cluster, ...nodes]
    .flatMap(({ rules }) => known(rules) ?? [])
    .filter(({ type, action, enable, errors }) => type === 'in' && action === 'ACCEPT' && enable && !errors)
    .flatMap(({ source, comment }) => (source && comment?.includes(ownComment(context)) ? source : []));
  return [...new Set(sources)];
}

/** The call that lets our address in, and states that it is ours. */
export function statingCall(context: Context, owner: Owner): string {
  return callFor(owner, 'allow', {
    port: ownPorts(context),
    peer: 'ADDRESS',
    position: 0,
    comment: ownComment(context),
  });
}

export function statingAdvice({ api }: Context): string {
  const ours = api.link()?.localAddress;
  return `For ADDRESS, ask the user for the address or network that the nodes see for this server${ours ? ` (${ours}, unless NAT or a proxy replaces it)` : ''}. Keep the comment, which marks that address as ours.`;
}
