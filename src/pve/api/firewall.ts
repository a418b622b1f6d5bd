import * as z from 'zod';
import { type ApiRequest, type GuestAddress, guestPath, path } from '../request.ts';
import { flag, lenient, maybe, numeric, text } from '../values.ts';
import type { Reader } from './reader.ts';

/** Whose firewall it is. */
export type FirewallOwner =
  { kind: 'cluster' } | { kind: 'node'; node: string } | { kind: 'guest'; guest: GuestAddress };

/** The fields that make up a rule. With `type: 'group'`, `action` is the group's name. */
export const ruleFields = z.object({
  type: text,
  action: text,
  enable: maybe(numeric),
  macro: maybe(text),
  iface: maybe(text),
  source: maybe(text),
  dest: maybe(text),
  proto: maybe(text),
  dport: maybe(text),
  sport: maybe(text),
  'icmp-type': maybe(text),
  log: maybe(text),
  comment: maybe(text),
});

const errors = maybe(z.record(z.string(), text));

const ruleRows = z.array(ruleFields.extend({ pos: numeric, digest: lenient(text), errors }));

const options = z.object({
  /** For the cluster, a value above 1 is the time at which a trial began. */
  enable: maybe(numeric),
  policy_in: maybe(text),
  policy_out: maybe(text),
  policy_forward: maybe(text),
  ebtables: maybe(flag),
  nftables: maybe(flag),
  nosmurfs: maybe(flag),
  dhcp: maybe(flag),
  ndp: maybe(flag),
  radv: maybe(flag),
  macfilter: maybe(flag),
  ipfilter: maybe(flag),
  digest: lenient(text),
});

const nameRows = z.array(z.object({ name: text }));
const groupRows = z.array(z.object({ group: text }));
const aliasRows = z.array(z.object({ name: text, cidr: text }));
const entryRows = z.array(z.object({ cidr: text, nomatch: maybe(flag), errors }));
const anyRule = z.record(z.string(), z.union([z.string(), z.number()]));

export type RuleFields = z.infer<typeof ruleFields>;
export type FirewallRule = z.infer<typeof ruleRows>[number];
export type FirewallOptions = z.infer<typeof options>;
export type Alias = z.infer<typeof aliasRows>[number];
export type IpsetEntry = z.infer<typeof entryRows>[number];

function firewallPath(owner: FirewallOwner, rest: string): string {
  if (owner.kind === 'guest') return guestPath(owner.guest, `/firewall${rest}`);
  return `${owner.kind === 'node' ? path`/nodes/${owner.node}` : '/cluster'}/firewall${rest}`;
}

/** A rule of a node, a vnet or a security group, or else of the cluster. */
export function getFirewallRule(
  api: Reader,
  { node, vnet, group }: { node?: string; vnet?: string; group?: string },
  pos: string,
): Promise<z.infer<typeof anyRule>> {
  const owner = node ? path`/nodes/${node}` : vnet ? path`/cluster/sdn/vnets/${vnet}` : '/cluster';
  return api.get(`${owner}/firewall${group ? path`/groups/${group}/${pos}` : path`/rules/${pos}`}`, anyRule);
}

/** Proxmox gives only the options that are set. */
export function getFirewallOptions(api: Reader, owner: FirewallOwner): Promise<FirewallOptions> {
  return api.get(firewallPath(owner, '/options'), options);
}

/** Each row carries the digest of the whole list. */
export function getFirewallRules(api: Reader, owner: FirewallOwner): Promise<FirewallRule[]> {
  return api.get(firewallPath(owner, '/rules'), ruleRows);
}

export function getAliases(api: Reader, owner: FirewallOwner): Promise<Alias[]> {
  return api.get(firewallPath(owner, '/aliases'), aliasRows);
}

export async function getIpsetNames(api: Reader, owner: FirewallOwner): Promise<string[]> {
  return (await api.get(firewallPath(owner, '/ipset'), nameRows)).map(({ name }) => name);
}

export function getIpset(api: Reader, owner: FirewallOwner, name: string): Promise<IpsetEntry[]> {
  return api.get(firewallPath(owner, path`/ipset/${name}`), entryRows);
}

export async function getGroupNames(api: Reader): Promise<string[]> {
  return (await api.get('/cluster/firewall/groups', groupRows)).map(({ group }) => group);
}

export function getGroupRules(api: Reader, group: string): Promise<FirewallRule[]> {
  return api.get(path`/cluster/firewall/groups/${group}`, ruleRows);
}

/** Leaves out what Proxmox adds to a rule when it lists it, such as `pos`. */
export function fieldsOf(rule: RuleFields): RuleFields {
  return ruleFields.parse(rule);
}

/** Proxmox puts a new rule at position 0, checks no digest, and leaves it disabled without `enable: 1`. */
export function addRule(owner: FirewallOwner, rule: RuleFields): ApiRequest {
  return { method: 'POST', path: firewallPath(owner, '/rules'), params: fieldsOf(rule) };
}

export function updateRule(
  owner: FirewallOwner,
  pos: number,
  params: Partial<RuleFields> & { digest?: string; delete?: string },
): ApiRequest {
  return { method: 'PUT', path: firewallPath(owner, path`/rules/${pos}`), params };
}

/** Puts the rule ahead of the one that is now at `moveto`. So a rule that moves down ends at `moveto - 1`. */
export function moveRule(owner: FirewallOwner, pos: number, params: { moveto: number; digest?: string }): ApiRequest {
  return { method: 'PUT', path: firewallPath(owner, path`/rules/${pos}`), params };
}

export function deleteRule(owner: FirewallOwner, pos: number, digest?: string): ApiRequest {
  return { method: 'DELETE', path: firewallPath(owner, path`/rules/${pos}`), params: { digest } };
}

export function setFirewallOptions(owner: FirewallOwner, params: FirewallOptions & { delete?: string }): ApiRequest {
  return { method: 'PUT', path: firewallPath(owner, '/options'), params };
}
