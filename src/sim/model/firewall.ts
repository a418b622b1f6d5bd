import type { GuestConfig, SimIpset } from './guest.ts';

export interface SimSecurityGroup {
  name: string;
  comment?: string;
  rules: GuestConfig[];
}

/** One firewall file. A node's has no aliases or ipsets, and only the cluster's has groups. */
export interface FirewallOwner {
  firewall: GuestConfig;
  firewallRules: GuestConfig[];
  /** Rows such as `{ name: 'office', cidr: '198.51.100.0/24' }`. */
  firewallAliases?: GuestConfig[];
  firewallIpsets?: SimIpset[];
  firewallGroups?: SimSecurityGroup[];
}

export interface FirewallRecord {
  options: GuestConfig;
  rules: GuestConfig[];
  aliases?: GuestConfig[];
  ipsets?: SimIpset[];
  groups?: SimSecurityGroup[];
}

const TRIAL_SECONDS = 60;

export function firewallRecord(owner: FirewallOwner): FirewallRecord {
  const { firewall, firewallRules, firewallAliases, firewallIpsets, firewallGroups } = owner;
  return {
    options: firewall,
    rules: firewallRules,
    aliases: firewallAliases,
    ipsets: firewallIpsets,
    groups: firewallGroups,
  };
}

/** During a trial, the cluster's `enable` holds the second at which the trial began. */
export function endLapsedTrial(options: GuestConfig, now: number): void {
  const began = Number(options.enable);
  if (began > 1 && Math.floor(now / 1000) - began > TRIAL_SECONDS) options.enable = 0;
}

const RULE_FLAGS: Record<string, string> = { i: 'iface', p: 'proto' };

/** Reads a line such as `|IN SSH(ACCEPT) -source +admins # old`, where the bar disables the rule. */
function parseRule(line: string): GuestConfig {
  const [type = '', verb = '', ...words] = line.replace(/^\|/, '').split(/\s+/);
  const [, macro, action = verb] = /^(\S+)\((\w+)\)$/.exec(verb) ?? [];
  const rule: GuestConfig = { type: type.toLowerCase(), action, enable: Number(!line.startsWith('|')) };
  if (macro) rule.macro = macro;
  for (const [, flag = '', value = ''] of words.join(' ').matchAll(/--?(\S+) (\S+)/g)) {
    rule[RULE_FLAGS[flag] ?? flag] = value;
  }
  return rule;
}

/** Replaces a firewall's config with the text of a `.fw` file. Like a hand-edited file, it may hold broken rules. */
export function setFirewall(owner: FirewallOwner, text: string): void {
  const { firewall, firewallRules, firewallAliases, firewallIpsets, firewallGroups } = owner;
  for (const key of Object.keys(firewall)) delete firewall[key];
  for (const list of [firewallRules, firewallAliases, firewallIpsets, firewallGroups]) list?.splice(0);
  let section = '';
  for (const whole of text.split('\n')) {
    const [, line = '', comment] = /^\s*([^#]*?)\s*(?:#\s*(.*?)\s*)?$/.exec(whole) ?? [];
    if (!line) continue;
    const noted: { comment?: string } = comment ? { comment } : {};
    const [, heading, name = ''] = /^\[(\w+)\s*(\S*)\]$/.exec(line.toLowerCase()) ?? [];
    const [first = '', second = ''] = line.split(/:?\s+/);
    if (heading === 'ipset') firewallIpsets?.push({ name, ...noted, entries: [] });
    if (heading === 'group') firewallGroups?.push({ name, ...noted, rules: [] });
    if (heading) section = heading;
    else if (section === 'options') firewall[first] = /^\d+$/.test(second) ? Number(second) : second;
    else if (section === 'rules') firewallRules.push({ ...parseRule(line), ...noted });
    else if (section === 'group') firewallGroups?.at(-1)?.rules.push({ ...parseRule(line), ...noted });
    else if (section === 'aliases') firewallAliases?.push({ name: first, cidr: second, ...noted });
    else if (section === 'ipset') {
      const entry = { cidr: line.replace(/^!\s*/, ''), ...(line.startsWith('!') && { nomatch: 1 }), ...noted };
      firewallIpsets?.at(-1)?.entries.push(entry);
    } else throw new Error(`'${line}' is in no section of a firewall file`);
  }
}
