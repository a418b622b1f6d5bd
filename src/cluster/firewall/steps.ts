import { Failure } from '../../core/errors.ts';
import type { FirewallOptions } from '../../pve/api/firewall.ts';
import { type Family, MULTICAST } from './addresses.ts';
import { type Criteria, doubted, type Match, matchAll, matchOf, NOTHING, withAddresses } from './match.ts';
import { type Action, type Direction, isSwitchedOn, known, type Part, policyOf, toAction } from './model.ts';
import { couldNotRead, entriesOf, standardSet } from './references.ts';
import {
  type Configs,
  describeRule,
  describeUnread,
  type Level,
  namesFor,
  type PlacedRule,
  placedRules,
} from './rules.ts';

/** The rules that Proxmox adds by itself. */
export type Builtin =
  | 'loopback'
  | 'ndp'
  | 'blacklist'
  | 'smurfs'
  | 'igmp'
  | 'management'
  | 'local_network'
  | 'corosync'
  | 'dhcp'
  | 'macfilter'
  | 'radv'
  | 'ipfilter'
  | 'icmp'
  | 'nftables';

/** What decides about a packet. `text` names it in words, as in "the guest's policy_in (DROP)". */
export type Cause = { text: string } & (
  | ({ kind: 'rule' } & PlacedRule)
  | { kind: 'policy'; level: 'cluster' | 'guest' }
  | { kind: 'switch'; level: Level | 'nic' }
  | { kind: 'builtin'; name: Builtin }
  | { kind: 'unread' }
);

/** One link of a chain. Without `action`, it may do anything to what it matches. */
export interface Step {
  cause: Cause;
  action?: Action;
  match: Match;
}

/** What a chain is built for. */
export interface Chain extends Configs {
  direction: Direction;
  family: Family;
  /** A guest's NIC such as `net0`, or a host's interface. It is absent if it is not known. */
  iface?: string;
}

export function builtin(name: Builtin, text: string, action: Action | undefined, match: Match): Step {
  return { cause: { kind: 'builtin', name, text }, action, match };
}

export function matching(chain: Chain, criteria: Criteria): Match {
  return matchOf(chain, criteria, chain.family);
}

export function unreadStep({ family }: Chain, text: string, action?: Action): Step {
  return { cause: { kind: 'unread', text }, action, match: doubted(matchAll(family), text) };
}

/** Gives a doubt if the node may run nftables, which treats `what` in another way. */
export function nftablesDoubt({ node }: Chain, what: string): string | undefined {
  const options = node?.options;
  if (options instanceof Failure)
    return `${couldNotRead("the node's options", options)}, and nftables may differ in ${what}`;
  return options?.nftables ? `the node is set to use nftables, which may differ in ${what}` : undefined;
}

export function unlessNftables(chain: Chain, what: string, match: Match): Match {
  return doubted(match, nftablesDoubt(chain, what));
}

/** Gives the match of a built-in rule that an option turns on or off. `match` is for when it is on. */
export function ifOption(
  options: Part<FirewallOptions>,
  isOn: (options: FirewallOptions) => boolean,
  match: Match,
): Match {
  if (options instanceof Failure) return doubted(match, couldNotRead("the firewall's options", options));
  return isOn(options) ? match : NOTHING;
}

export function switchSteps(chain: Chain, level: Level, options: Part<FirewallOptions>): Step[] {
  if (options instanceof Failure) return [unreadStep(chain, couldNotRead(`the ${level}'s options`, options), 'ACCEPT')];
  if (isSwitchedOn(level, options)) return [];
  const cause = { kind: 'switch', level, text: `the ${level}'s firewall is off` } as const;
  return [{ cause, action: 'ACCEPT', match: matchAll(chain.family) }];
}

/** What drops inbound packets of hosts and guests ahead of their rules. */
export function inputFilterSteps(chain: Chain): Step[] {
  const { family, node } = chain;
  const listed = withAddresses(matchAll(family), 'source', standardSet(chain, 'blacklist', family));
  const forged = matching(chain, { source: MULTICAST[4] });
  const isFiltered = (options: FirewallOptions): boolean => options.nosmurfs !== false;
  return [
    builtin('blacklist', "the cluster's IP set blacklist", 'DROP', unlessNftables(chain, 'the blacklist', listed)),
    builtin(
      'smurfs',
      "the node's filter of broadcast and multicast sources (nosmurfs)",
      'DROP',
      unlessNftables(chain, 'that filter', ifOption(node?.options ?? {}, isFiltered, forged)),
    ),
  ];
}

export function ndpSteps(chain: Chain, options: Part<FirewallOptions>): Step[] {
  return ['router-solicitation', 'router-advertisement', 'neighbor-solicitation', 'neighbor-advertisement'].map(
    (type) => {
      const needsRadv = type === 'router-advertisement' && chain.direction === 'out';
      const isOn = ({ ndp = true, radv = false }: FirewallOptions): boolean => ndp && (radv || !needsRadv);
      const match = ifOption(options, isOn, matching(chain, { proto: 'icmpv6', dport: type }));
      const text = 'the built-in rule for neighbour discovery (ndp)';
      return builtin('ndp', text, 'ACCEPT', match);
    },
  );
}

/** Gives `undefined` if the rule is for this interface, `false` if it is not, and otherwise the doubt. */
function interfaceDoubt({ iface, guest }: Chain, wanted: string | undefined): string | false | undefined {
  if (!wanted || wanted === iface) return undefined;
  if (!iface) return `it is not known whether the packet uses the interface ${wanted}`;
  const areCards = !guest && [wanted, iface].every((name) => /^(en|eth|nic)[^.]*$/.test(name));
  return areCards && `${wanted} may be another name of the interface ${iface}`;
}

/** In nftables a `nomatch` entry always wins, while in iptables a narrower entry wins over it. */
export function hasHoles(chain: Chain, text = ''): boolean {
  const name = /^\+(?:\w+\/)?(.+)$/.exec(text)?.[1];
  if (!name) return false;
  const sets = [chain.guest, chain.cluster].map((book) => (book && known(entriesOf(book, name))) ?? []);
  return sets.some((entries) => entries.some(({ nomatch }) => nomatch));
}

export function ruleSteps(chain: Chain): Step[] {
  const { direction, family } = chain;
  return placedRules(chain).flatMap((placed): Step[] => {
    const doubt = interfaceDoubt(chain, placed.iface);
    if (doubt === false) return [];
    if ('unread' in placed) return [unreadStep(chain, describeUnread(placed))];
    const { rule, skipped } = placed;
    if (skipped || rule.type !== direction) return [];
    let match = doubted(matchOf(namesFor(chain, placed), rule, family), doubt);
    if ([rule.source, rule.dest].some((text) => hasHoles(chain, text)))
      match = unlessNftables(chain, 'the members of that IP set', match);
    return [{ cause: { kind: 'rule', ...placed, text: describeRule(placed) }, action: toAction(rule.action), match }];
  });
}

/** A group that does not compile can leave a whole guest unfiltered, so this comes ahead of all rules. */
export function brokenGroupSteps(chain: Chain): Step[] {
  return placedRules(chain).flatMap((placed) =>
    'rule' in placed && placed.breaksGroup
      ? unreadStep(chain, `Proxmox cannot compile ${describeRule(placed)}, since ${placed.skipped?.why}`)
      : [],
  );
}

const VITAL_ICMP = {
  4: { proto: 'icmp', types: ['fragmentation-needed', 'time-exceeded'] },
  6: { proto: 'icmpv6', types: ['destination-unreachable', 'time-exceeded', 'packet-too-big'] },
};

/** A policy that blocks still lets the ICMP errors pass that connections depend on, unless they go to many. */
export function policySteps(chain: Chain, level: 'cluster' | 'guest', options: Part<FirewallOptions>): Step[] {
  const { direction, family } = chain;
  const match = matchAll(family);
  if (options instanceof Failure) {
    const text = couldNotRead(`the ${level}'s options`, options);
    return [{ cause: { kind: 'unread', text }, match: { ...match, doubt: text } }];
  }
  const action = policyOf(options, direction);
  const cause = { kind: 'policy', level, text: `the ${level}'s policy_${direction} (${action})` } as const;
  if (action === 'ACCEPT') return [{ cause, action, match }];
  const { proto, types } = VITAL_ICMP[family];
  const exceptions = types.map((dport) => matching(chain, { proto, dport }));
  return [
    { cause, action: 'DROP', match: matching(chain, { dest: MULTICAST[family] }) },
    ...exceptions.map((each) => builtin('icmp', 'the built-in rule for ICMP errors', 'ACCEPT', each)),
    { cause, action, match },
  ];
}
