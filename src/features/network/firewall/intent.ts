import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { parseTraffic } from '../../../cluster/firewall/input.ts';
import type { Direction } from '../../../cluster/firewall/model.ts';
import { Failure } from '../../../core/errors.ts';
import { isRecord } from '../../../core/json.ts';
import { redactFields } from '../../../guard/redaction.ts';
import { ruleFields } from '../../../pve/api/firewall.ts';
import type { Firewalls } from './firewalls.ts';
import { literalPeer, resolvePeer } from './peer.ts';

export const firewallAction = z.enum(['allow', 'block', 'remove', 'enable', 'disable']);

export interface FirewallInput {
  action: z.infer<typeof firewallAction>;
  vmid?: string;
  node?: string;
  port?: string;
  proto?: string;
  peer?: string;
  direction?: Direction;
  position?: number;
  comment?: string;
}

/** The traffic that a call is about, as the rules that would decide it. */
export const intent = z.object({
  rules: z.array(ruleFields),
  direction: z.enum(['in', 'out']),
  allows: z.boolean(),
  /** Such as `tcp/22 from 10.0.0.0/24`. */
  text: z.string(),
  /** The caller's `port` and `proto`. */
  service: z.object({ port: z.string().optional(), proto: z.string().optional() }),
  /** The peer, if it is a guest or a node. */
  end: z.string().optional(),
});

export type Intent = z.infer<typeof intent>;

const RULE_PARAMETERS = ['port', 'proto', 'peer', 'direction', 'position', 'comment'] as const;

function refuse(message: string): never {
  throw new Failure('invalid_input', message);
}

export function describesTraffic({ port, proto, peer }: FirewallInput): boolean {
  return [port, proto, peer].some((each) => each?.trim());
}

function checkComment({ api }: Context, comment: string): void {
  if (/[\p{Cc}\p{Zl}\p{Zp}]/u.test(comment)) refuse('comment must be one line, without control characters.');
  const shown = redactFields({ comment }, '');
  if (api.withoutCredentials(comment) !== comment || (isRecord(shown) && shown.comment !== comment))
    refuse('comment seems to hold a secret, which all who may read the firewall would see. Leave that out.');
}

/** Refuses what is wrong whatever the cluster holds. */
export function checkInput(context: Context, input: FirewallInput): void {
  const { action, vmid, node, position, comment } = input;
  if (vmid !== undefined && node !== undefined)
    refuse("give vmid for a guest's firewall or node for a node's, not both. With neither, the cluster's is meant.");
  const [extra] = RULE_PARAMETERS.filter((name) => input[name] !== undefined);
  if ((action === 'enable' || action === 'disable') && extra)
    refuse(`${action} switches a whole firewall, and takes no ${extra}. For one rule use allow, block or remove.`);
  parseTraffic(input.port, input.proto);
  literalPeer(input.peer);
  if (comment) checkComment(context, comment);
  if (action === 'remove' && comment !== undefined)
    refuse('remove takes no comment. Name the rule by position, or by port and peer.');
  if (describesTraffic(input)) return;
  if (action === 'remove' && position === undefined)
    refuse(
      'remove needs the position of the rule, or its port, proto or peer. pve_list with kind firewall shows the rules.',
    );
  if (action === 'allow' || action === 'block')
    refuse(`${action} needs port, proto or peer. To ${action} all traffic, give the peer any.`);
}

export async function readIntent(context: Context, firewalls: Firewalls, input: FirewallInput): Promise<Intent> {
  const { action, direction = 'in', comment } = input;
  const traffic = parseTraffic(input.port, input.proto);
  const { addresses, end } = await resolvePeer(context, firewalls, input.peer);
  const allows = action === 'allow';
  const rules = (addresses.length > 0 ? addresses : [undefined]).map((address) => ({
    type: direction,
    action: allows ? 'ACCEPT' : 'DROP',
    enable: 1,
    ...traffic.fields,
    [direction === 'in' ? 'source' : 'dest']: address,
    comment: comment || undefined,
  }));
  const text = `${traffic.text} ${direction === 'in' ? 'from' : 'to'} ${addresses.join(',') || 'any address'}`;
  return { rules, direction, allows, text, end, service: { port: input.port, proto: input.proto } };
}
