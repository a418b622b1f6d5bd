import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { judgeGuest, judgeHost, type Packet } from '../../../src/cluster/firewall/evaluate.ts';
import type { GuestFirewallConfig } from '../../../src/cluster/firewall/model.ts';
import { unreachableRules } from '../../../src/cluster/firewall/unreachable.ts';
import { Failure } from '../../../src/core/errors.ts';
import { FILTERED_NIC, firewallConfig } from '../../support/firewall-files.ts';

const ON = '[OPTIONS]\nenable: 1\n';
const HIDDEN = new Failure('forbidden', 'it needs Sys.Audit.');
const SSH = { source: '198.51.100.7', dest: '10.0.0.1', proto: 'tcp', dport: 22 };
const V6 = { source: '2001:db8::7', dest: '2001:db8:1::1' };
const PING = { proto: 'icmp', dport: undefined };

const rules = (...lines: string[]) => `[RULES]\n${lines.join('\n')}\n`;
const guestWith = (guest: string, cluster = '', node = '') =>
  firewallConfig({ cluster: ON + cluster, guest: ON + guest, node });
const hostWith = (cluster: string, node = '') => firewallConfig({ cluster: ON + cluster, node });
const into = (config: GuestFirewallConfig, packet: Packet = {}, nic = 'net0') =>
  judgeGuest(config, 'in', { ...SSH, ...packet }, nic);
const outOf = (config: GuestFirewallConfig, packet: Packet = {}) =>
  judgeGuest(config, 'out', { ...SSH, source: '10.0.0.1', dest: '198.51.100.7', ...packet }, 'net0');
const toHost = (config: GuestFirewallConfig, packet: Packet = {}, iface: string | undefined = 'vmbr0') =>
  judgeHost(config, 'in', { ...SSH, dest: '192.0.2.10', ...packet }, iface);

describe("a rule's criteria", () => {
  test.each<[string, Packet, string]>([
    ['ACCEPT -p tcp -dport 80,ssh,8000:8100', {}, 'allowed'],
    ['ACCEPT -p tcp -dport 80,8000:8100', { dport: 8100 }, 'allowed'],
    ['ACCEPT -p tcp -dport 80,8000:8100', { dport: 8101 }, 'blocked'],
    ['ACCEPT -p 6 -dport 22', {}, 'allowed'],
    ['ACCEPT -p udp -dport 22', {}, 'blocked'],
    ['ACCEPT -p tcp -dport 0', {}, 'allowed'],
    ['ACCEPT -p tcp -dport gopher2', {}, 'unknown'],
    ['ACCEPT -p udp -dport gopher2', {}, 'blocked'],
    ['ACCEPT -p hmp', {}, 'blocked'],
    ['ACCEPT -p tcp -sport 1:1023', { sport: 999 }, 'allowed'],
    ['ACCEPT -p tcp -sport 1:1023', { sport: 40_000 }, 'blocked'],
    ['ACCEPT -p tcp -sport 1:1023', {}, 'unknown'],
    ['ACCEPT -source 10.9.9.9,198.51.100.0/29', {}, 'allowed'],
    ['ACCEPT -source 198.51.100.1-198.51.100.7', {}, 'allowed'],
    ['ACCEPT -source 198.51.100.1-198.51.100.6', {}, 'blocked'],
    ['ACCEPT -source 198.51.100.0/25', { source: '198.51.100.0/24' }, 'unknown'],
    ['ACCEPT -source 198.51.100.0/24', { source: undefined }, 'unknown'],
    ['ACCEPT -source 198.51.100.0/24 -p udp', { source: undefined }, 'blocked'],
    ['ACCEPT -source 0.0.0.0/0', { source: undefined }, 'allowed'],
    ['ACCEPT -source 0.0.0.0/0', V6, 'blocked'],
    ['ACCEPT -source 2001:DB8::/64', V6, 'allowed'],
    ['SSH(ACCEPT)', V6, 'allowed'],
    ['Ping(ACCEPT)', PING, 'allowed'],
    ['Ping(ACCEPT)', { ...PING, ...V6 }, 'allowed'],
    ['ACCEPT -p icmp', { ...PING, ...V6 }, 'blocked'],
    ['ACCEPT -p ipv6-icmp -icmp-type echo-request', { ...PING, ...V6 }, 'allowed'],
    ['ACCEPT -p icmp -icmp-type echo-reply', PING, 'blocked'],
    ['ACCEPT -p icmp -icmp-type any', PING, 'allowed'],
    ['ACCEPT -p icmp -dport 8', PING, 'allowed'],
    ['ACCEPT -p ipv6-icmp -dport echo-request', { ...PING, ...V6 }, 'blocked'],
    ['DHCPv6(ACCEPT)', { proto: 'udp', dport: 547, sport: 546 }, 'blocked'],
    ['SSH(ACCEPT) -p tcp -sport 5', { sport: 6 }, 'blocked'],
    ['Future(ACCEPT)', {}, 'unknown'],
    ['Future(DROP)', {}, 'blocked'],
    ['Future(ACCEPT) -source 10.0.0.0/8', {}, 'blocked'],
    ['ACCEPT -source +sdn/vnet0-all', {}, 'unknown'],
    ['ACCEPT -i net1', {}, 'blocked'],
    ['ACCEPT -i net0', {}, 'allowed'],
  ])('IN %s, for %j, gives %s', (rule, packet, verdict) => {
    expect(into(guestWith(rules(`IN ${rule}`)), packet).verdict).toBe(verdict);
  });

  test('the decision names its rule, or what is missing', () => {
    const config = guestWith(
      rules('IN DROP -p udp', 'GROUP web'),
      '[group web]\nOUT DROP\nIN SSH(ACCEPT) -source 10.0.0.0/8',
    );
    expect(into(config, { source: '10.1.1.1' })).toMatchObject({
      action: 'ACCEPT',
      cause: { kind: 'rule', level: 'guest', pos: 1, group: 'web', rule: { pos: 1 } },
      reason: "rule 1 of the group web (IN SSH(ACCEPT) source 10.0.0.0/8), by the guest's rule 1",
    });
    expect(into(config).cause).toMatchObject({ kind: 'policy', level: 'guest' });
    expect(into(config, { source: undefined }).reason).toMatch(
      /may allow it, depending on the source address; otherwise it is blocked/,
    );
  });

  test('rules that cover a network between them give a verdict for all of it', () => {
    const config = guestWith(rules('IN ACCEPT -source 10.0.0.0/25', 'IN ACCEPT -source 10.0.0.128/25'));
    expect(into(config, { source: '10.0.0.0/24' }).verdict).toBe('allowed');
  });
});

describe('names', () => {
  const shared = '[ALIASES]\nOffice 198.51.100.0/24\nonlydc 198.51.100.7\n[IPSET admins]\ndc/office\n';
  const own = '[ALIASES]\noffice 203.0.113.0/24\n[IPSET admins]\noffice\n';

  test.each([
    ['office', 'blocked'],
    ['guest/OFFICE', 'blocked'],
    ['dc/OFFICE', 'allowed'],
    ['onlydc', 'allowed'],
    ['guest/onlydc', 'blocked'],
    ['+admins', 'blocked'],
    ['+dc/admins', 'allowed'],
    ['+guest/admins', 'blocked'],
  ])('a source of %s is %s', (source, verdict) => {
    expect(into(guestWith(own + rules(`IN ACCEPT -source ${source}`), shared)).verdict).toBe(verdict);
  });

  test("a group sees only the cluster's names, and is named in lower case", () => {
    const cluster = `${shared}[group web]\nIN ACCEPT -source office`;
    expect(into(guestWith(own + rules('GROUP web'), cluster)).verdict).toBe('allowed');
    expect(into(guestWith(own + rules('GROUP Web'), cluster)).verdict).toBe('blocked');
    expect(into(guestWith(own + rules('GROUP web -i net1'), cluster)).verdict).toBe('blocked');
  });

  test('a group that does not compile leaves the whole guest in doubt', () => {
    const config = guestWith(rules('IN DROP', 'GROUP web'), `${shared}[group web]\nOUT ACCEPT -dest guest/office`);
    expect(into(config)).toMatchObject({ verdict: 'unknown', reason: expect.stringContaining('cannot compile') });
  });

  test('the narrowest entry of an IP set decides', () => {
    const config = guestWith(rules('IN ACCEPT -source +lan'), '[IPSET lan]\n10.1.1.1\n!10.1.0.0/16\n10.0.0.0/8');
    const verdicts = ['10.2.0.1', '10.1.0.1', '10.1.1.1'].map((source) => into(config, { source }).verdict);
    expect(verdicts).toEqual(['allowed', 'blocked', 'allowed']);
  });
});

describe("a guest's built-in rules", () => {
  const offer = { proto: 'udp', sport: 67, dport: 68 };
  const solicit = { ...V6, proto: 'icmp', dport: 'neighbor-solicitation' };

  test('DHCP and neighbour discovery pass ahead of the rules, unless their options are off', () => {
    for (const packet of [offer, solicit, { ...V6, proto: 'udp', sport: 547, dport: 546 }]) {
      expect(into(guestWith(rules('IN DROP')), packet).verdict).toBe('allowed');
      expect(into(guestWith('dhcp: 0\nndp: 0'), packet).verdict).toBe('blocked');
    }
  });

  test('router advertisements and foreign MACs stay in', () => {
    const advert = { ...solicit, dport: 'router-advertisement' };
    expect(outOf(guestWith(''), advert).cause).toMatchObject({ name: 'radv' });
    expect(outOf(guestWith('radv: 1'), advert).verdict).toBe('allowed');
    expect(outOf(guestWith(''), { mac: 'BC:24:11:00:00:99' }).cause).toMatchObject({ name: 'macfilter' });
    expect(outOf(guestWith(''), { mac: 'bc:24:11:00:07:01' }).verdict).toBe('allowed');
    expect(outOf(guestWith('macfilter: 0'), { mac: 'BC:24:11:00:00:99' }).verdict).toBe('allowed');
  });

  test("the IP filter knows the NIC's link-local address, and also filters ARP", () => {
    const from = (source: string) => outOf(guestWith('ipfilter: 1'), { source, dest: 'fe80::1' }).verdict;
    expect([from('fe80::be24:11ff:fe00:701'), from('fe80::2')]).toEqual(['allowed', 'blocked']);
    const config = guestWith(`[IPSET ipfilter-net0]\n10.0.0.2\n${rules('IN ACCEPT')}`);
    expect(into(config, { dest: '10.0.0.2' }).verdict).toBe('allowed');
    expect(into(config)).toMatchObject({ verdict: 'unknown', reason: expect.stringContaining('ARP') });
  });

  test('a policy lets ICMP errors pass, and a rule does not', () => {
    const error = { proto: 'icmp', dport: 'fragmentation-needed' };
    expect(into(guestWith('policy_in: REJECT'), error).verdict).toBe('allowed');
    expect(into(guestWith('policy_in: REJECT')).action).toBe('REJECT');
    expect(into(guestWith(rules('IN DROP')), error).verdict).toBe('blocked');
  });

  test("the blacklist needs the NIC's switch, but not the guest's", () => {
    const cluster = `${ON}[IPSET blacklist]\n198.51.100.0/24`;
    expect(into(firewallConfig({ cluster })).cause).toMatchObject({ name: 'blacklist' });
    expect(into(firewallConfig({ cluster }, { net0: 'bridge=vmbr0' })).cause).toMatchObject({ level: 'nic' });
  });
});

describe("a host's rules", () => {
  const corosync = { source: '192.0.2.11', proto: 'udp', dport: 5405 };

  test('corosync passes from peers only, and after the rules', () => {
    expect(toHost(hostWith(''), corosync).cause).toMatchObject({ name: 'corosync' });
    expect(toHost(hostWith(''), { ...corosync, source: '192.0.2.12' }).verdict).toBe('blocked');
    expect(toHost(hostWith(''), { ...corosync, dport: 5406 }).verdict).toBe('blocked');
    expect(toHost(hostWith(rules('IN DROP')), corosync).verdict).toBe('blocked');
    const named = hostWith('');
    named.node.corosync = [{ local: 'oak', peer: 'elm' }];
    expect(toHost(named, corosync).verdict).toBe('unknown');
  });

  test('a migration network gets no rule, and the alias local_network replaces the subnet', () => {
    expect(toHost(hostWith(''), { source: '10.10.0.2', dport: 60_000 }).verdict).toBe('blocked');
    const config = hostWith('[ALIASES]\nlocal_network 198.51.100.0/24');
    expect([toHost(config).verdict, toHost(config, { source: '192.0.2.11' }).verdict]).toEqual(['allowed', 'blocked']);
  });

  test('a rule that names the set management also matches the local network', () => {
    const config = hostWith(`[IPSET management]\n10.9.9.9\n${rules('IN HTTP(ACCEPT) -source +management')}`);
    expect(toHost(config, { source: '192.0.2.77', dport: 80 }).verdict).toBe('allowed');
  });

  test('an interface limits a rule, and loopback passes', () => {
    const config = hostWith(rules('IN ACCEPT -i vmbr1'));
    const verdicts = ['vmbr1', 'vmbr0', 'lo', ''].map((iface) => toHost(config, {}, iface).verdict);
    expect(verdicts).toEqual(['allowed', 'blocked', 'allowed', 'unknown']);
  });

  test('a trial counts as on', () => {
    expect(toHost(firewallConfig({ cluster: '[OPTIONS]\nenable: 1790000000' })).verdict).toBe('blocked');
  });
});

describe('nftables', () => {
  const NFT = '[OPTIONS]\nnftables: 1\n';
  const local = { source: '192.0.2.77' };

  test('has the same verdict where both backends agree', () => {
    expect(into(guestWith(rules('IN SSH(ACCEPT)'), '', NFT)).verdict).toBe('allowed');
    expect(into(guestWith('', '', NFT)).verdict).toBe('blocked');
    expect(toHost(hostWith('', NFT), local).verdict).toBe('allowed');
    expect(toHost(hostWith('', NFT), { source: '192.0.2.11', proto: 'udp', dport: 5405, sport: 5405 }).verdict).toBe(
      'allowed',
    );
    expect(toHost(hostWith('', NFT)).verdict).toBe('blocked');
  });

  test('is unknown where they differ', () => {
    const vnet = { net0: FILTERED_NIC.replace('vmbr0', 'dmz') };
    const decisions = [
      toHost(hostWith(rules('IN DROP'), NFT), local),
      toHost(hostWith('', NFT), { ...local, dport: 60_000 }),
      toHost(hostWith('', NFT), { proto: 'udp', dport: 5410 }),
      toHost(hostWith(rules('IN ACCEPT'), NFT), { dport: 445 }),
      into(guestWith(rules('IN ACCEPT'), '[IPSET blacklist]\n198.51.100.7', NFT)),
      into(guestWith(rules('IN ACCEPT'), rules('FORWARD DROP'), NFT)),
      into(guestWith(`dhcp: 0\n${rules('IN ACCEPT')}`, '', NFT), { proto: 'udp', sport: 67, dport: 68 }),
      into(firewallConfig({ cluster: ON, node: NFT }, vnet)),
    ];
    for (const decision of decisions)
      expect(decision).toMatchObject({ verdict: 'unknown', reason: expect.stringContaining('nftables') });
  });
});

describe('what is not known', () => {
  const address = fc.constantFrom('10.0.0.1', '10.0.0.200', '198.51.100.7', '192.0.2.77');
  const rule = fc
    .tuple(
      fc.constantFrom('IN', 'OUT', '|IN'),
      fc.constantFrom('ACCEPT', 'DROP'),
      fc.constantFrom('', ' -source 10.0.0.0/25', ' -source office', ' -source +lan', ' -dest 10.0.0.0/24'),
      fc.constantFrom('', ' -p tcp -dport 22,80', ' -p udp', ' -p tcp -sport 1:1023'),
    )
    .map(([type, action, ...criteria]) => `${type} ${action}${criteria.join('')}`);
  const list = fc.array(fc.oneof({ arbitrary: rule, weight: 4 }, { arbitrary: fc.constant('GROUP web'), weight: 1 }), {
    maxLength: 4,
  });
  const options = fc.subarray(['enable: 0', 'policy_in: ACCEPT', 'policy_out: DROP', 'ipfilter: 1'], { maxLength: 2 });
  const configs = fc
    .tuple(list, list, fc.array(rule, { maxLength: 2 }), options, options)
    .map(([shared, own, group, a, b]) =>
      guestWith(
        `${a.join('\n')}\n${rules(...own)}`,
        `${b.join('\n')}\n[ALIASES]\noffice 198.51.100.0/24\n[IPSET lan]\n10.0.0.0/24\n!10.0.0.1\n[IPSET blacklist]\n10.0.0.200\n${rules(...shared)}[group web]\n${group.join('\n')}`,
        rules(...own),
      ),
    );
  const packets = fc.record({
    source: address,
    dest: address,
    proto: fc.constantFrom('tcp', 'udp'),
    dport: fc.constantFrom(22, 68, 443),
    sport: fc.constantFrom(67, 40_000),
  });
  const verdicts = (config: GuestFirewallConfig, packet: Packet) =>
    (['in', 'out'] as const).flatMap((direction) => [
      judgeGuest(config, direction, packet, 'net0').verdict,
      judgeHost(config, direction, packet, 'vmbr0').verdict,
    ]);
  const PARTS = [
    ...['options', 'rules', 'aliases', 'ipsets', 'groups'].map((part) => ['cluster', part] as const),
    ...['options', 'rules', 'localNetwork', 'corosync'].map((part) => ['node', part] as const),
    ...['options', 'rules', 'aliases', 'ipsets', 'nics'].map((part) => ['guest', part] as const),
  ];

  test('hiding a part or a fact never gives another verdict than unknown', () => {
    const facts = fc.subarray(['source', 'dest', 'sport', 'dport']);
    fc.assert(
      fc.property(configs, packets, fc.subarray(PARTS, { maxLength: 2 }), facts, (config, packet, parts, missing) => {
        const whole = verdicts(config, packet);
        for (const [level, part] of parts) Object.assign(config[level], { [part]: HIDDEN });
        const vague = { ...packet, ...Object.fromEntries(missing.map((fact) => [fact, undefined])) };
        for (const [index, verdict] of verdicts(config, vague).entries())
          expect([whole[index], 'unknown']).toContain(verdict);
      }),
      { numRuns: 150 },
    );
  });

  test('a part that cannot matter leaves the verdict', () => {
    const config = guestWith(rules('IN SSH(ACCEPT)', 'GROUP web'));
    Object.assign(config.cluster, { rules: HIDDEN, groups: HIDDEN, aliases: HIDDEN });
    Object.assign(config.node, { options: HIDDEN, rules: HIDDEN });
    expect(into(config).verdict).toBe('allowed');
    expect(into(config, { dport: 80 }).reason).toMatch(
      /^the rules of the group web could not be read \(it needs Sys.Audit\)/,
    );
  });
});

test('finds the rules that no packet can match', () => {
  const config = guestWith(
    rules(
      'IN HTTP(ACCEPT)',
      'IN ACCEPT -p tcp -dport 443',
      'IN Web(DROP) -source 10.0.0.0/8',
      'IN DROP -source 0.0.0.0/0',
      'IN SSH(ACCEPT)',
      'OUT ACCEPT -i net3',
      'OUT DROP -dest +empty',
      'OUT Future(DROP)',
      'OUT SSH(ACCEPT)',
    ),
    '[IPSET empty]',
  );
  const found = unreachableRules(config).map(({ placed, shadowedBy }) => [
    placed.pos,
    shadowedBy.map(({ pos }) => pos),
  ]);
  expect(found).toEqual([
    [2, [0, 1]],
    [5, []],
    [6, []],
  ]);
});
