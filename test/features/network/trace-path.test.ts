// @module-tag slow
import { describe, expect, test } from 'vitest';
import { tokenEnv } from '../../support/lab.ts';
import { ON, startTraceLab } from './trace-lab.ts';

const reason = (pattern: RegExp) => expect.stringMatching(pattern);
const [ONE, TWO] = ['ip=192.0.2.101/24', 'ip=192.0.2.102/24'];

describe('the ends', () => {
  test('are guests, nodes, or the addresses of either, and nothing is written', async () => {
    const { trace, writes } = await startTraceLab();
    const names = { verdict: 'allowed', from: 'one (301) at 192.0.2.101', to: 'node elm at 192.0.2.12' };
    expect(await trace({ from: 301, to: 'ELM', port: 22 })).toMatchObject({ ...names, traffic: 'tcp/22' });
    expect(await trace({ from: ' 192.0.2.101/32', to: '192.0.2.12' })).toMatchObject(names);
    expect(await trace({ from: '192.0.2.101/24', to: '192.0.2.12/255.255.255.0' })).toMatchObject(names);
    expect(await trace({ port: ' ', proto: '' })).toMatchObject({ traffic: 'ping' });
    expect((await trace({ to: '192.0.2.77' })).steps[1].reason).toMatch(/taken to be outside/);
    expect(await trace({ to: '192.0.2.20' })).toMatchObject({ to: 'web-a (120) at 192.0.2.20' });
    expect(await trace({ to: '192.0.2.101' })).toMatchObject({ reason: reason(/stays inside one/) });
    expect(await trace({ from: '198.51.100.1', to: '203.0.113.1' })).toMatchObject({ verdict: 'unknown' });
    expect(writes()).toEqual([]);
  });

  test('get a clear error if they are bad or ambiguous', async () => {
    const { sim, error, trace, container, nic } = await startTraceLab();
    container(303, 'ash');
    nic(303, TWO);
    const cases: [object, RegExp][] = [
      [{ to: 'ash' }, /^ambiguous: .*node:ash or 303/],
      [{ to: '192.0.2.102' }, /^ambiguous: two \(302\), ash \(303\)/],
      [{ to: 'example.test' }, /^not_found: .*give its address/],
      [{ to: '192.0.2.0/24' }, /more than one address/],
      [{ to: 'tag:web' }, /is not one machine/],
      [{ to: '192.0.2.300' }, /not an address/],
      [{ to: '127.0.0.1' }, /which machine/],
      [{ from: '192.0.2.101', to: '2001:db8::1' }, /IPv4 and IPv6 are mixed/],
      [{ port: '70000' }, /outside the ports/],
    ];
    for (const [args, message] of cases)
      expect(await error('pve_trace', { from: 'one', to: 'two', ...args })).toMatch(message);
    sim.guest(303).state = 'stopped';
    sim.refreshResources();
    expect(await trace({ from: 'node:ash', to: '192.0.2.102' })).toMatchObject({ to: reason(/^two/) });
  });

  test('must run', async () => {
    const { sim, trace, expectFixable } = await startTraceLab();
    sim.guest(302).state = 'stopped';
    await expectFixable(/two \(302\) is stopped/);
    sim.guest(120).state = 'paused';
    await expectFixable(/web-a \(120\) is paused/, { from: 'web-a' });
    expect(await trace({ to: 'tpl-deb' })).toMatchObject({ verdict: 'blocked', reason: reason(/template/) });
  });

  test('are unknown on a dead node', async () => {
    const { sim, trace } = await startTraceLab();
    sim.setNodeOnline('ash', false);
    for (const to of ['130', 'db-a', 'ash', '192.0.2.13', '192.0.2.30'])
      expect(await trace({ to }), to).toMatchObject({ verdict: 'unknown', reason: reason(/could not be read.*ash/) });
    expect(await trace({ to: '203.0.113.7' })).toMatchObject({ verdict: 'allowed' });
  });

  test('are found by an address that their config spells in another way', async () => {
    const { sim, trace, nic } = await startTraceLab();
    nic(302, 'ip6=2001:db8:1::2/64');
    nic(302, 'ip6=2001:DB8:2:0::2/64', 'net1');
    sim.guest(302).state = 'stopped';
    sim.refreshResources();
    expect((await trace({ from: '2001:db8:9::1', to: '2001:db8:2::2' })).to).toMatch(/2001:DB8:2:0::2/);
  });

  test('need a link and an address', async () => {
    const { sim, trace, nic, expectFixable } = await startTraceLab();
    nic(302, `${TWO},link_down=1`);
    await expectFixable(/net0 of two \(302\) is disconnected/);
    expect(await trace({ to: '2001:db8::1' })).toMatchObject({ verdict: 'blocked', reason: reason(/no IPv6 address/) });
    delete sim.guest(302).config.net0;
    expect(await trace()).toMatchObject({ verdict: 'blocked', reason: 'two (302) has no NIC' });
  });

  test('are traced as they run, not as they will after a reboot', async () => {
    const { sim, trace } = await startTraceLab();
    sim.guest(302).pending.net0 = 'name=eth0,bridge=vmbr0,tag=9';
    expect(await trace()).toMatchObject({ verdict: 'allowed', warnings: [reason(/as it runs now.*tag=9/)] });
  });

  test('use the NICs that share a subnet, and other addresses are mentioned if they fare otherwise', async () => {
    const { sim, trace, nic } = await startTraceLab();
    nic(301, 'ip=10.0.5.1/24,tag=5', 'net1');
    nic(302, 'ip=10.0.5.2/24,tag=5', 'net1');
    sim.setFirewall('cluster', ON);
    sim.setFirewall(302, `${ON}[RULES]\nIN ACCEPT -i net0`);
    expect(await trace()).toMatchObject({
      verdict: 'allowed',
      other_ways: [{ to: 'two (302) at 10.0.5.2', verdict: 'blocked' }],
    });
    expect(await trace({ to: '10.0.5.2' })).toMatchObject({ verdict: 'blocked', from: 'one (301) at 10.0.5.1' });
  });
});

describe('one subnet', () => {
  test.each([
    ['tag=10', 'tag=20'],
    ['tag=10', 'mtu=1500'],
    ['mtu=1500', 'tag=20'],
  ])('is split by %s and %s', async (one, two) => {
    const { nic, expectFixable } = await startTraceLab();
    nic(301, `${ONE},${one}`);
    nic(302, `${TWO},${two}`);
    await expectFixable(/VLAN .*no router is asked/);
  });

  test('is joined by a trunk, by VLAN 1, or by the switch', async () => {
    const { sim, trace, nic, container } = await startTraceLab();
    Object.assign(sim.node('oak').network[1] ?? {}, { bridge_vlan_aware: 1, bridge_vids: '2-10 30' });
    nic(301, `${ONE},tag=1`);
    expect(await trace()).toMatchObject({ verdict: 'allowed' });
    nic(301, `${ONE},trunks=5;20-30`);
    nic(302, `${TWO},tag=20`);
    expect((await trace()).outside).toContain('the VLAN tagging inside one (301)');
    container(303, 'far', 'elm');
    nic(303, 'ip=192.0.2.103/24,tag=20');
    const across = { from: 'two', to: 'far' };
    expect(await trace(across)).toMatchObject({
      verdict: 'blocked',
      reason: reason(/bridge-vids .* leave VLAN 20 out/),
    });
    Object.assign(sim.node('oak').network[1] ?? {}, { bridge_vids: '2-4094' });
    expect((await trace(across)).outside).toContain('the switch between oak and elm, which must carry VLAN 20');
  });

  test('ends at the node on a bridge without a port', async () => {
    const { sim, trace, nic, container, expectFixable } = await startTraceLab();
    for (const node of ['oak', 'elm'])
      sim.node(node).network.push({ iface: 'vmbr9', type: 'bridge', bridge_ports: '' });
    container(303, 'far', 'elm');
    for (const vmid of [301, 302, 303]) nic(vmid, `bridge=vmbr9,ip=10.9.0.${vmid - 300}/24`);
    expect(await trace()).toMatchObject({ verdict: 'allowed' });
    expect(await trace({ to: '10.9.0.77' })).toMatchObject({ verdict: 'unknown', reason: reason(/no bridge port/) });
    expect(await expectFixable(/vmbr9 on oak has no bridge port/, { to: 'far' })).toMatchObject({
      tool: 'pve_migrate',
    });
  });

  test.each([
    [{ type: 'vlan', bridge: 'vmbr0' }, 'tag=40', 'allowed'],
    [{ type: 'vlan', bridge: 'vmbr0' }, 'tag=41', 'blocked'],
    [{ type: 'vxlan' }, 'bridge=lab', 'allowed'],
    [{ type: 'vxlan' }, 'tag=40', 'blocked'],
    [{ type: 'simple' }, 'bridge=lab', 'blocked'],
  ])('across nodes, from a VNet in the zone %o to a NIC with %s, is %s', async (zone, other, verdict) => {
    const { sim, trace, nic, container } = await startTraceLab();
    sim.zones.push({ zone: 'z', ...zone });
    sim.vnets.push({ vnet: 'lab', zone: 'z', tag: 40 });
    container(303, 'far', 'elm');
    nic(301, `${ONE},bridge=lab`);
    nic(303, `ip=192.0.2.103/24,${other}`);
    expect(await trace({ to: 'far' })).toMatchObject({ verdict });
  });

  test("includes a node's VLAN interface", async () => {
    const { sim, trace, nic } = await startTraceLab();
    sim.node('oak').network.push({ iface: 'vmbr0.7', type: 'vlan', cidr: '10.7.0.1/24' });
    nic(301, 'ip=10.7.0.2/24,tag=7');
    expect(await trace({ to: 'oak' })).toMatchObject({ verdict: 'allowed', to: 'node oak at 10.7.0.1' });
  });
});

describe('two subnets', () => {
  test('need a router, which is named, and a gateway at both ends', async () => {
    const { trace, nic, expectFixable } = await startTraceLab();
    nic(302, 'ip=10.0.2.2/24,gw=10.0.2.1,tag=2');
    expect(await trace()).toMatchObject({
      verdict: 'allowed',
      outside: [reason(/router at 192.0.2.1 and 10.0.2.1/), 'any firewall inside one (301) or two (302)'],
    });
    nic(301, ONE);
    await expectFixable(/one \(301\) no gateway$/);
    nic(302, 'ip=10.0.2.2/24');
    expect(await trace()).toMatchObject({ verdict: 'blocked', reason: reason(/no gateway for its replies/) });
  });

  test("do not lack a node's gateway because its bridge is hidden", async () => {
    const { sim, connect } = await startTraceLab();
    sim.node('elm').network.push({ iface: 'vmbr9', type: 'bridge', cidr: '10.9.0.1/24', bridge_ports: 'eno2' });
    const { ok } = await connect({
      env: tokenEnv(sim, {
        '/': ['PVEAuditor'],
        '/sdn': ['NoAccess'],
        '/sdn/zones/localnetwork/vmbr9': ['PVEAuditor'],
      }),
    });
    expect(await ok('pve_trace', { from: 'one', to: 'elm' })).toMatchObject({
      verdict: 'allowed',
      to: reason(/10.9.0.1/),
    });
  });

  test('are assumed for two VLANs whose addresses are not known', async () => {
    const { sim, trace } = await startTraceLab();
    Object.assign(sim.guest(130).config, { agent: '0', net0: 'virtio=02:00:00:00:01:30,bridge=vmbr0,tag=30' });
    const { verdict, outside } = await trace({ to: 'db-a' });
    expect([verdict, outside[0]]).toEqual(['allowed', reason(/router/)]);
  });
});
