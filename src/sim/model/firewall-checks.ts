import { isIP } from 'node:net';
import type { FirewallOwner } from './firewall.ts';
import { ICMP_TYPES, ICMP_VERSIONS, MACROS, PROTOCOLS, PROTOCOLS_WITH_PORTS, SERVICES } from './firewall-names.ts';
import type { GuestConfig } from './guest.ts';

export type RuleEnv = 'cluster' | 'host' | 'group' | 'vm' | 'ct';

/** The files in which a name is looked up. */
export interface Names {
  cluster: FirewallOwner & { vnets?: readonly { vnet: string }[] };
  guest?: FirewallOwner;
}

export const NAME_PATTERN = '[A-Za-z][A-Za-z0-9\\-_]+';
export const ALIAS_REFERENCE = new RegExp(`^(dc/|guest/)?(${NAME_PATTERN})$`);
const IPSET_REFERENCE = new RegExp(`^\\+(?:dc/|guest/|sdn/)?(${NAME_PATTERN})$`);
const MAX_PORT = 65_535;
const MAX_PORTS_IN_LIST = 15;

const RULE_TYPES: Record<RuleEnv, string[]> = {
  cluster: ['in', 'out', 'forward', 'group'],
  host: ['in', 'out', 'forward', 'group'],
  group: ['in', 'out', 'forward'],
  vm: ['in', 'out', 'group'],
  ct: ['in', 'out', 'group'],
};

/** The IP version of an address or network, or 0 if it is neither. */
export function versionOf(cidr: string): number {
  const [, address = '', prefix = '0'] = /^([^/%]+)(?:\/(\d+))?$/.exec(cidr) ?? [];
  const version = isIP(address);
  return Number(prefix) <= (version === 4 ? 32 : 128) ? version : 0;
}

/** An IPv4 network as its first address, and a single address without a prefix. */
export function cleanCidr(cidr: string): string {
  const [address = '', prefix = '32'] = cidr.split('/');
  if (isIP(address) !== 4) return cidr.replace(/\/128$/, '');
  const keptBits = (index: number): number => Math.max(0, Math.min(8, Number(prefix) - 8 * index));
  const network = address.split('.').map((byte, index) => Number(byte) & (0xff00 >> keptBits(index)));
  return `${network.join('.')}/${prefix}`.replace(/\/32$/, '');
}

function findAlias({ cluster, guest }: Names, name: string, scope = ''): GuestConfig | undefined {
  const owners = scope === 'dc/' ? [cluster] : scope === 'guest/' ? [guest] : [guest, cluster];
  return owners
    .flatMap((owner) => owner?.firewallAliases ?? [])
    .find((alias) => String(alias.name).toLowerCase() === name.toLowerCase());
}

function portComplaint(list: string, allowsIcmp: boolean): string | undefined {
  if (list.endsWith(',')) return 'extraneous commas in list';
  for (const item of list.split(',')) {
    if (SERVICES.includes(item) || (allowsIcmp && ICMP_TYPES.includes(item))) continue;
    if (!/^\d+(:\d+)?$/.test(item)) return `invalid port '${item}'`;
    const [low = 0, high = low] = item.split(':').map(Number);
    if (high > MAX_PORT || low > MAX_PORT) return `invalid port '${low > MAX_PORT ? low : high}'`;
    if (low > high) return `backwards range '${item}' not allowed, did you mean '${high}:${low}'?`;
  }
  const numbers = list.split(/[,:]/).filter((item) => /^\d+$/.test(item));
  return numbers.length > MAX_PORTS_IN_LIST ? 'too many entries in port list (> 15 numbers)' : undefined;
}

function addressComplaint(list: string): string | undefined {
  if (/^\+\S+$/.test(list) || ALIAS_REFERENCE.test(list)) return undefined;
  if (list.endsWith(',')) return 'extraneous commas in list';
  const parts = list.split(/[,-]/);
  const invalid = parts.find((part) => !versionOf(part));
  if (invalid !== undefined) return `invalid IP address: Invalid chars in IP ${invalid}`;
  const unaligned = parts.find((part) => cleanCidr(part) !== part.replace(/\/(32|128)$/, '') && versionOf(part) === 4);
  if (unaligned) return `invalid IP address: Invalid prefix ${unaligned}`;
  if (new Set(parts.map(versionOf)).size > 1) return `detected mixed ipv4/ipv6 addresses in address list '${list}'`;
  return list.includes('-') && list.includes(',') ? "you can't use a range in a list" : undefined;
}

/** What is wrong with each field on its own. */
export function formatErrors(rule: GuestConfig): Record<string, string> {
  const checks: Record<string, (value: string) => string | undefined> = {
    source: addressComplaint,
    dest: addressComplaint,
    dport: (value) => portComplaint(value, true),
    sport: (value) => portComplaint(value, false),
    proto: (value) => (PROTOCOLS.includes(value) ? undefined : `unknown protocol '${value}'`),
    iface: (value) =>
      /^[a-z]\w{1,20}([:.]\d+)?$/i.test(value) ? undefined : `invalid network interface name '${value}'`,
    'icmp-type': (value) => (ICMP_TYPES.includes(value) ? undefined : `invalid icmp-type value '${value}'`),
  };
  const complaints = Object.entries(checks).flatMap(([key, check]): [string, string][] => {
    const complaint = rule[key] ? check(String(rule[key])) : undefined;
    return complaint ? [[key, complaint]] : [];
  });
  return Object.fromEntries(complaints);
}

type Complaint = [field: string, message: string];

function* kindComplaints({ type, action, iface, macro }: GuestConfig, env: RuleEnv): Generator<Complaint> {
  if (!RULE_TYPES[env].includes(String(type))) yield ['type', `invalid rule type '${type}' for rule_env '${env}'`];
  if (type === 'forward' && action === 'REJECT') yield ['action', 'cannot define REJECT rules on forward chain'];
  if (type !== 'group' && !/^(ACCEPT|DROP|REJECT)$/.test(String(action)))
    yield ['action', `unknown action '${action}'`];
  if (iface && env === 'group') yield ['type', 'parameter -i not allowed for this rule type'];
  if (iface && (env === 'vm' || env === 'ct') && !/^net\d+$/.test(String(iface))) {
    yield ['iface', "value does not match the regex pattern 'net\\d+'"];
  }
  if (macro && !macroNamed(macro)) yield ['macro', `unknown macro '${macro}'`];
}

function* protocolComplaints(rule: GuestConfig): Generator<Complaint> {
  const proto = String(rule.proto ?? '');
  const isIcmp = ICMP_VERSIONS.has(proto);
  for (const key of ['dport', 'sport'].filter((name) => rule[name])) {
    if (!proto) yield ['proto', `missing property - '${key}' requires this property`];
    if (!PROTOCOLS_WITH_PORTS.includes(proto) && !(isIcmp && key === 'dport')) {
      yield [key, `protocol '${proto}' does not support ports`];
    }
  }
  if (!rule['icmp-type']) return;
  if (!isIcmp) yield ['proto', "missing property - 'icmp-type' requires this property"];
  if (rule.dport) yield ['icmp-type', "'icmp-type' cannot be specified together with 'dport'"];
}

/** Proxmox looks for a name in both files here, whatever its prefix. */
function missingName(value: string, names: Names): string | undefined {
  const alias = ALIAS_REFERENCE.exec(value)?.[2];
  if (alias) return findAlias(names, alias) ? undefined : `no such alias '${value}'`;
  if (!value.startsWith('+')) return undefined;
  const ipset = IPSET_REFERENCE.exec(value)?.[1];
  if (!ipset) return `invalid ipset name '${value}'`;
  const exists = [names.cluster, names.guest].some((owner) =>
    owner?.firewallIpsets?.some(({ name }) => name === ipset),
  );
  const ofVnet = /^(.+?)-(all|gateway|no-gateway|dhcp)$/.exec(ipset)?.[1];
  if (names.cluster.vnets?.some(({ vnet }) => vnet === ofVnet)) return undefined;
  return exists ? undefined : `no such ipset '${ipset}'`;
}

function addressVersion(value: string, names: Names): number {
  const [, scope, alias] = ALIAS_REFERENCE.exec(value) ?? [];
  return versionOf(alias ? String(findAlias(names, alias, scope)?.cidr) : (value.split(/[,-]/)[0] ?? ''));
}

export function macroNamed(name: string | number): string | undefined {
  return MACROS.find((macro) => macro.toLowerCase() === String(name).toLowerCase());
}

/** A rule's faults in the order in which Proxmox finds them, and the IP version that it is limited to, or 0. */
export function verifyRule(rule: GuestConfig, env: RuleEnv, names: Names): { faults: Complaint[]; ipversion: number } {
  const faults = [...kindComplaints(rule, env), ...Object.entries(formatErrors(rule)), ...protocolComplaints(rule)];
  let ipversion = ICMP_VERSIONS.get(String(rule.proto)) ?? 0;
  for (const key of ['source', 'dest'].filter((name) => rule[name])) {
    const missing = missingName(String(rule[key]), names);
    if (missing) faults.push([key, missing]);
    const version = addressVersion(String(rule[key]), names);
    if (version && ipversion && version !== ipversion) faults.push([key, 'detected mixed ipv4/ipv6 addresses in rule']);
    ipversion ||= version;
  }
  return { faults, ipversion };
}

export function entryFault(cidr: string, names: Names): string | undefined {
  const [, scope, alias] = ALIAS_REFERENCE.exec(cidr) ?? [];
  if (alias) return findAlias(names, alias, scope) ? undefined : `no such alias '${alias}'`;
  if (/\/0+$/.test(cidr)) return 'a zero prefix is not allowed in ipset entries';
  return versionOf(cidr) ? undefined : 'value does not look like a valid IP address or CIDR network';
}
