import { attempt, Failure } from '../core/errors.ts';
import { quote } from '../core/text.ts';
import { getFirewallRule } from '../pve/api/firewall.ts';
import type { Reader } from '../pve/api/reader.ts';
import type { Judgement } from './judgement.ts';
import { Parameters } from './parameters.ts';
import type { Rule } from './rule.ts';

const FIREWALL = '(/cluster|/nodes/{node}|/cluster/sdn/vnets/{vnet})/firewall';
const RULES = `${FIREWALL}/(rules|groups/{group})`;
const IPSET = '/cluster/firewall/ipset/{ipset}';

const MATCHES = ['macro', 'proto', 'dport', 'sport', 'icmp-type', 'source', 'dest', 'iface'];
/** Matches the settings that do not affect whether a packet is accepted. */
const HARMLESS = /^(digest|delete|comment|pos|log|log_.+|.+_log_level)$/;
const LOCKOUT = 'which can lock out the API, SSH and corosync';

const word = (value = ''): string => (/^[\w.:/,+-]+$/.test(value) ? value : quote(value));

function subjectOf({ at: { node, vnet, group } }: Judgement): string {
  if (group) return `every host and guest that uses the security group ${word(group)}`;
  if (vnet) return `the guests on the VNet ${word(vnet)}`;
  return node ? `the node ${word(node)}` : 'every node';
}

function ask(judgement: Judgement, note: string): void {
  judgement.needsConfirmation = true;
  judgement.notes.push(note);
}

/** The settings that a request sets or deletes, less those that are harmless. */
function editedBy({ params }: Judgement): string[] {
  return [...new Set([...params.names, ...params.list('delete')])].filter((name) => !HARMLESS.test(name));
}

/** Describes a rule as in "DROP in (proto tcp, dport 22)". */
function describeRule(rule: Parameters): string {
  const matches = MATCHES.flatMap((name) => (rule.text(name) ? `${name} ${word(rule.text(name))}` : []));
  const [type, action] = [word(rule.text('type')), word(rule.text('action'))];
  return type === 'group'
    ? `"use the security group ${action}"`
    : `${action} ${type} (${matches.join(', ') || 'all traffic'})`;
}

function describeEdit({ params }: Judgement, name: string): string {
  return params.list('delete').includes(name)
    ? `unsets ${word(name)}`
    : `sets ${word(name)} to ${word(params.text(name))}`;
}

function judgeSwitch(judgement: Judgement): void {
  const { params, at } = judgement;
  const subject = subjectOf(judgement);
  const isUnset = params.list('delete').includes('enable');
  const whole = !at.node && !at.vnet;
  const isOff = Number(params.text('enable')) === 0;
  // Without `enable`, a node's firewall is on, while the cluster's and a VNet's are off.
  if ((params.mayBeOn('enable') && !isOff) || (isUnset && at.node)) {
    if (whole) judgement.add(['destroy']);
    ask(judgement, `switches the firewall on for ${subject}, which can lock everyone out`);
  }
  if (isOff || (isUnset && !at.node))
    ask(judgement, `switches the firewall off, which opens every port of ${subject}${whole ? ' and every guest' : ''}`);
}

function judgePolicy(judgement: Judgement, name: string): void {
  const { params } = judgement;
  const direction = { policy_in: 'inbound', policy_out: 'outbound' }[name] ?? 'forwarded';
  const policy = params.text(name) ?? (name === 'policy_in' ? 'DROP' : 'ACCEPT');
  const traffic = `all ${direction} traffic of ${subjectOf(judgement)}`;
  ask(
    judgement,
    policy === 'ACCEPT'
      ? `opens ${traffic} that no rule blocks`
      : `cuts off (${word(policy)}) ${traffic} that no rule accepts, which can include clients, Ceph and migrations`,
  );
}

function judgeOptions(judgement: Judgement): void {
  for (const name of editedBy(judgement)) {
    if (name === 'enable') judgeSwitch(judgement);
    else if (name.startsWith('policy_')) judgePolicy(judgement, name);
    else
      ask(judgement, `${describeEdit(judgement, name)}, which can open or cut off traffic of ${subjectOf(judgement)}`);
  }
}

/** A new rule goes on top, and so ahead of those that keep Proxmox's own traffic open. */
function judgeNewRule(judgement: Judgement): void {
  const { params, at } = judgement;
  const accepts = params.text('action') === 'ACCEPT' && params.text('type') !== 'group';
  if (accepts && MATCHES.some((name) => params.text(name))) return;
  const outcome = accepts ? 'which opens every port' : at.vnet ? 'which cuts that traffic off' : LOCKOUT;
  const when = params.mayBeOn('enable') ? '' : ' once the rule is enabled';
  ask(judgement, `puts ${describeRule(params)} first for ${subjectOf(judgement)}, ${outcome}${when}`);
}

function judgeRuleEdit(judgement: Judgement): void {
  const edits = editedBy(judgement).map((name) =>
    name === 'moveto' ? `moves it to position ${word(judgement.params.text(name))}` : describeEdit(judgement, name),
  );
  if (edits.length > 0)
    ask(judgement, `${edits.join(', ')}, which can open or cut off traffic of ${subjectOf(judgement)}`);
}

function judgeRuleDeletion(judgement: Judgement): void {
  ask(judgement, `opens what the rule blocked, or cuts off what it accepted, for ${subjectOf(judgement)}`);
}

const SPECIAL_NAMES: Record<string, string> = {
  management: 'who may reach the API, SSH and consoles of every node',
  local_network: 'who may reach the API, SSH and consoles of every node',
  blacklist: 'who is cut off from every node and guest',
};

function judgeAddresses(judgement: Judgement): void {
  const { at, params } = judgement;
  const name = at.ipset ?? at.alias ?? at.group ?? params.text('rename') ?? params.text('name') ?? '';
  const cidr = at.cidr ?? params.text('cidr');
  const special = [name, params.text('rename'), params.text('name')]
    .flatMap((each) => Object.entries(SPECIAL_NAMES).filter(([known]) => known === each?.toLowerCase()))
    .at(0)?.[1];
  const decides = special ?? 'what each rule that names it opens or cuts off';
  ask(judgement, `changes ${word(name)}${cidr ? ` (${word(cidr)})` : ''}, and so ${decides}`);
}

/** No rule in force names a new group, IP set or alias, but Proxmox itself uses `local_network`. */
function judgeNaming(judgement: Judgement): void {
  const { params } = judgement;
  const name = params.text('name') ?? params.text('group');
  if ((params.text('rename') ?? name) !== name || name?.toLowerCase() === 'local_network') judgeAddresses(judgement);
}

/** The firewalls of the cluster, its nodes and its VNets. A guest's own firewall filters only that guest. */
export const FIREWALL_RULES: readonly Rule[] = [
  ["change a firewall's options", `PUT ${FIREWALL}/options`, ['admin'], judgeOptions],
  ['add a firewall rule', `POST ${RULES}`, ['admin'], judgeNewRule],
  ['change a firewall rule', `PUT ${RULES}/{pos}`, ['admin'], judgeRuleEdit],
  ['delete a firewall rule', `DELETE ${RULES}/{pos}`, ['destroy', 'admin'], judgeRuleDeletion],
  [
    'make or rename a security group, IP set or alias',
    'POST /cluster/firewall/(groups|ipset|aliases)',
    ['admin'],
    judgeNaming,
  ],
  [
    'change an IP set or alias',
    `(POST|PUT) (${IPSET}(/(?<cidr>.+))?|/cluster/firewall/aliases/{alias})`,
    ['admin'],
    judgeAddresses,
  ],
  [
    'delete a security group, an IP set or its entry, or an alias',
    `DELETE (${IPSET}(/(?<cidr>.+))?|/cluster/firewall/(aliases/{alias}|groups/{group}))`,
    ['destroy', 'admin'],
    judgeAddresses,
  ],
];

/** Rules have no ids and their positions shift, so a question says which rule it is about. */
export async function nameFirewallRule(reader: Reader, judgement: Judgement): Promise<void> {
  const { pos } = judgement.at;
  if (pos === undefined || !judgement.needsConfirmation) return;
  const fields = await attempt(getFirewallRule(reader, judgement.at, pos));
  if (fields instanceof Failure) {
    if (fields.code === 'unreachable') throw fields;
    judgement.notes.push(`is the rule at position ${word(pos)}, which cannot be read`);
    return;
  }
  const rule = new Parameters(fields);
  judgement.notes.push(`is the ${rule.mayBeOn('enable') ? 'enabled' : 'disabled'} rule ${describeRule(rule)}`);
}
