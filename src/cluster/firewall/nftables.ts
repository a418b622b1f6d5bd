import { type Criteria, doubted, type Match, matchAll, withAddresses } from './match.ts';
import { type Action, known, type Nic } from './model.ts';
import { standardSet } from './references.ts';
import { describeRule, placedRules } from './rules.ts';
import { builtin, type Chain, matching, nftablesDoubt, type Step } from './steps.ts';

// A node with `nftables=1` runs that backend only if its package is installed, and its rules change between releases.
// So these steps never decide. They mark the packets that it may judge in another way than iptables.

const ICMP_ERRORS: Criteria[] = [
  ...['3', '4', '11'].map((dport) => ({ proto: 'icmp', dport })),
  ...['1', '2', '3', '4'].map((dport) => ({ proto: 'icmpv6', dport })),
];

const REDIRECT = { proto: 'icmpv6', dport: 'redirect' };

const NOISE: Criteria[] = [{ macro: 'SMB' }, { proto: 'udp', dport: '1900' }, { proto: 'udp', sport: '53' }];

const DHCP: Criteria[] = [{ macro: 'DHCPfwd' }, { macro: 'DHCPv6' }];

function mayApply(chain: Chain, what: string, action: Action | undefined, matches: readonly Match[]): Step[] {
  const doubt = nftablesDoubt(chain, 'this');
  return doubt ? matches.map((match) => builtin('nftables', what, action, doubted(match, doubt))) : [];
}

function ruleFor(chain: Chain, what: string, action: Action | undefined, criteria: readonly Criteria[]): Step[] {
  const matches = criteria.map((each) => matching(chain, each));
  return mayApply(chain, `nftables' built-in rule for ${what}`, action, matches);
}

/** What nftables does ahead of the rules of both hosts and guests. */
function commonSteps(chain: Chain, ndp: boolean | undefined): Step[] {
  // Where iptables skips a broken rule, nftables may refuse the whole config.
  const broken = placedRules(chain).flatMap((placed) =>
    'rule' in placed && placed.skipped?.kind === 'broken' && known(chain.node?.options)?.nftables
      ? mayApply(chain, `a failure to load ${describeRule(placed)}`, undefined, [matchAll(chain.family)])
      : [],
  );
  return [
    ...broken,
    ...ruleFor(chain, 'ICMP errors', 'ACCEPT', ICMP_ERRORS),
    ...ruleFor(chain, 'IPv6 redirects', undefined, [REDIRECT]),
    ...ruleFor(chain, 'neighbour discovery', 'DROP', ndp === false ? [{ macro: 'NeighborDiscovery' }] : []),
  ];
}

/** Unlike iptables, it lets management and corosync in ahead of the rules, and keeps SMB out whatever they say. */
export function nftablesHostSteps(chain: Chain, adminPorts: string): Step[] {
  const common = commonSteps(chain, known(chain.node?.options)?.ndp);
  if (chain.direction === 'out') return common;
  const management = withAddresses(
    matching(chain, { proto: 'tcp', dport: adminPorts }),
    'source',
    standardSet(chain, 'management', chain.family),
  );
  return [
    ...common,
    ...mayApply(chain, "nftables' built-in rule for management", 'ACCEPT', [management]),
    ...ruleFor(chain, 'corosync', 'ACCEPT', [{ proto: 'udp', dport: '5405:5412' }]),
    ...ruleFor(chain, 'SMB, UPnP and stray DNS replies', 'DROP', NOISE),
  ];
}

/** Unlike iptables, it drops DHCP and neighbour discovery when their options are off, whatever the rules say. */
export function nftablesGuestSteps(chain: Chain): Step[] {
  const options = known(chain.guest?.options);
  return [...commonSteps(chain, options?.ndp), ...ruleFor(chain, 'DHCP', 'DROP', options?.dhcp === false ? DHCP : [])];
}

/** Only nftables obeys `forward` rules and VNet firewalls. They apply whatever a guest's switches say. */
export function forwardSteps(chain: Chain, nic: Nic | undefined): Step[] {
  const { cluster, node, family } = chain;
  const all = [matchAll(family)];
  const vnet =
    nic?.bridge && (nic.mayBeOnVnet ?? !/^vmbr\d/.test(nic.bridge)) ? `a VNet firewall of ${nic.bridge}` : undefined;
  const steps = vnet ? mayApply(chain, vnet, 'DROP', all) : [];
  if (!known(node?.options)?.nftables) return steps;
  const rules = placedRules({ cluster, node }).flatMap((placed) => {
    if ('unread' in placed) return mayApply(chain, 'a forward rule that could not be read', 'DROP', all);
    const { rule, skipped } = placed;
    if (skipped || rule.type !== 'forward' || rule.action === 'ACCEPT') return [];
    return mayApply(chain, describeRule(placed), 'DROP', [matching({ ...chain, guest: undefined }, rule)]);
  });
  const isClosed = known(cluster.options)?.policy_forward === 'DROP';
  return [...steps, ...rules, ...(isClosed ? mayApply(chain, "the cluster's policy_forward (DROP)", 'DROP', all) : [])];
}
