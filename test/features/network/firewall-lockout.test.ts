// @module-tag slow
import { expect, test } from 'vitest';
import { ownAddressOf } from '../../../src/features/network/firewall/vital-traffic.ts';
import { showAddresses } from '../../support/in-memory.ts';
import { CEPH, callsIn, firewallLab, rule, tcp } from './firewall-lab.ts';

const US = '192.0.2.250';

test.each([
  [{ port: '8006', peer: US }, `our own address ${US}`],
  [{ proto: 'udp' }, 'corosync'],
  [{ proto: 'udp', port: '5405', direction: 'out', node: 'ash' }, 'corosync'],
  [{ port: '7000' }, 'Ceph'],
  [{ port: '60010' }, 'migration'],
  [{ port: '22', peer: 'elm' }, 'SSH and the API between nodes'],
])('to block %j is refused, since it cuts off %s', async (args, victim) => {
  const { refused } = await firewallLab({ from: US });
  const text = await refused({ action: 'block', ...args });
  expect(text).toContain(`- ${victim}`);
  expect(callsIn(text).length).toBeGreaterThan(0);
});

test('the calls that a refusal names make the block safe', async () => {
  const { refused, edit, sim } = await firewallLab({ from: US });
  const block = { action: 'block', port: '22,8006' };
  const text = await refused(block);
  for (const call of callsIn(text)) await edit(call);
  const position = Number(/with position (\d+)/.exec(text)?.[1]);
  expect(await edit({ ...block, position })).toMatchObject({ verdict: 'partly' });
  expect(sim.firewallRules[position]).toEqual(tcp('DROP', '22,8006'));
});

test('a lockout is also refused while the firewall is off', async () => {
  const { refused } = await firewallLab({ off: true });
  expect(await refused({ action: 'block', peer: 'any' })).toContain('corosync');
});

test('without our address, a block on hosts must spare all who reach the API', async () => {
  const unknown = await firewallLab();
  expect(await unknown.refused({ action: 'block', peer: '192.0.2.99' })).toContain('A proxy or NAT may hide');
  await unknown.edit({ action: 'block', peer: '192.0.2.99', port: '3128' });
  await unknown.edit({ action: 'block', peer: '203.0.113.9' });
  const known = await firewallLab({ from: US });
  expect(await known.edit({ action: 'block', peer: '192.0.2.99' })).toMatchObject({ firewall: 'cluster' });
});

test.each([
  ['a neighbour', {}, '10.0.0.9'],
  ['a public address', { localAddress: '203.0.113.7' }, '203.0.113.7'],
  ['a private address behind a router', { localAddress: '172.17.0.2' }, undefined],
  ['a forwarded port', { remotePort: 443 }, undefined],
  ['an address that no node has', { remoteAddress: '10.0.0.3' }, undefined],
  ['a proxy', { isRelayed: true }, undefined],
])('our address as %s', (_, ends, expected) => {
  const link = { localAddress: '10.0.0.9', remoteAddress: '10.0.0.2', remotePort: 8006, isRelayed: false, ...ends };
  expect(ownAddressOf(link, [[{ address: '10.0.0.2', cidr: '10.0.0.2/24' }]])).toBe(expected);
});

test('removing a rule, enabling a node and undoing are checked too', async () => {
  const { refused, edit, sim } = await firewallLab({ from: '203.0.113.7' });
  sim.firewall.enable = 0;
  const { change } = await edit({ action: 'allow', port: '8006', peer: '203.0.113.7' });
  sim.firewall.enable = 1;
  expect(await refused({ change }, 'pve_undo')).toContain('our own address');
  expect(await refused({ action: 'remove', position: 1 })).toContain('- Ceph');
  Object.assign(sim.node('ash'), { firewall: { enable: 0 }, firewallRules: [rule('DROP', { proto: 'udp' })] });
  expect(callsIn(await refused({ action: 'enable', node: 'ash' }))).toMatchObject([{ node: 'ash', proto: 'udp' }]);
});

test('without our address, undo may return to the state in which we made the change', async () => {
  const { edit, undo, refused, sim } = await firewallLab();
  const allowed = await edit({ action: 'allow', port: '8006', peer: '10.8.0.0/24' });
  expect(await refused({ action: 'remove', position: 0 })).toContain('our own connection');
  await undo(allowed);
  expect(sim.firewallRules).toEqual([CEPH]);
  await undo(await edit({ action: 'disable', node: 'oak' }));
  expect(sim.node('oak').firewall).toEqual({});
});

test("a migration network of its own needs a rule before the cluster's firewall goes on", async () => {
  const { refused, sim } = await firewallLab({ off: true });
  sim.options.migration = 'secure,network=10.9.0.0/24';
  for (const { id, network } of sim.nodes.values())
    network.push({ iface: 'eno9', type: 'eth', cidr: `10.9.0.${id}/24` });
  sim.firewallRules.length = 0;
  expect(callsIn(await refused({ action: 'enable' }))).toMatchObject([
    { port: '22,60000:60050', peer: '10.9.0.0/24' },
    { port: '3300,6789,6800:7300', peer: '192.0.2.0/24' },
  ]);
});

test('a guest in which we run, or through which we reach Proxmox, is not cut off', async () => {
  const { refused, sim, guest, connect } = await firewallLab({ off: true });
  Object.assign(sim.firewall, { enable: 1 });
  showAddresses(sim, US, guest.lease ?? '', 443);
  expect(callsIn(await refused({ action: 'enable', vmid: '120' }))).toMatchObject([
    { vmid: '120', port: '443', peer: US },
  ]);
  showAddresses(sim, guest.lease ?? '', sim.node('oak').ip);
  const { error } = await connect();
  expect(await error('pve_firewall', { action: 'block', vmid: '120', direction: 'out', peer: 'any' })).toContain(
    'our own connection, which runs through web-a',
  );
});

test('the cluster goes on by a trial, which a new connection confirms, and the question names the guests', async () => {
  const { ok, sim, guest, writes, undo } = await firewallLab({ off: true });
  guest.firewall.enable = 1;
  const { confirm, question, plan } = await ok('pve_firewall', { action: 'enable' });
  expect(question).toContain('which filters 3 nodes and 1 guest');
  expect(JSON.stringify(plan)).toMatch(/the guests web-a \(120\).*stays reachable: Ceph source 192.0.2.0\/24; the API/);
  const result = await ok('pve_firewall', { action: 'enable', confirm });
  expect(result.in_force).toBe(true);
  expect(writes().map(({ params }) => params.enable)).toEqual([2, 1]);
  await undo(result);
  expect(sim.firewall).toEqual({});
});

test('a trial that blocks new connections is not confirmed over an open one, and lapses', async () => {
  const { confirmed, edit, sim, writes, clock } = await firewallLab({ off: true });
  sim.refuseConnections(() => clock.now() / 1000 - Number(sim.firewall.enable) <= 60);
  const { text } = await confirmed('pve_firewall', { action: 'enable' });
  expect(text).toMatch(/not kept on.*turns it off by itself.*"action":"allow"/);
  expect(writes()).toHaveLength(1);
  await clock.during(clock.sleep(61_000));
  expect(await edit({ action: 'disable' })).toMatchObject({ already: true, in_force: false });
});

test('a trial that lapses just before its confirmation stays off', async () => {
  const { confirmed, sim } = await firewallLab({ off: true });
  sim.fault({
    path: /elm\/version/,
    before: () =>
      sim.fault({ method: 'PUT', path: /options/, before: () => void Object.assign(sim.firewall, { enable: 0 }) }),
  });
  expect((await confirmed('pve_firewall', { action: 'enable' })).text).toContain('changed meanwhile');
  expect(sim.firewall.enable).toBe(0);
});

const stating = (text: string, peer: string) => ({ ...callsIn(text)[0], peer });

test("on the nodes' subnet, enabling a node needs no rule", async () => {
  const { edit, sim } = await firewallLab({ from: US });
  sim.node('oak').firewall.enable = 0;
  expect(await edit({ action: 'enable', node: 'oak' })).toMatchObject({ in_force: true });
});

test('on a VPN, we are told to allow our own address, and then the node goes on', async () => {
  const { refused, edit, ok, sim } = await firewallLab({ from: '10.8.0.5' });
  sim.node('oak').firewall.enable = 0;
  const enable = { action: 'enable', node: 'oak' };
  const text = await refused(enable);
  expect(callsIn(text)).toMatchObject([{ port: '8006', peer: 'ADDRESS' }]);
  expect(text).toContain('10.8.0.5, unless NAT');
  await edit(stating(text, '10.8.0.0/24'));
  expect(JSON.stringify(await ok('pve_firewall', enable))).toContain('ours is within 10.8.0.0/24');
  expect(await edit(enable)).toMatchObject({ in_force: true });
  expect(await refused({ action: 'remove', node: 'oak', position: 0 })).toContain('stated as 10.8.0.0/24');
  expect(await refused({ action: 'block', node: 'oak', peer: '10.8.0.77' })).toContain('stated as');
});

test('behind NAT, the rule that opens the API to all can go once a twin is marked as ours', async () => {
  const { refused, edit, undo, sim, connect } = await firewallLab({ from: '172.17.0.2' });
  const office = tcp('ACCEPT', '8006', { source: '203.0.113.0/24', comment: 'office' });
  sim.firewallRules.push({ ...office }, tcp('ACCEPT', '8006'));
  const before = structuredClone(sim.firewallRules);
  const remove = { action: 'remove', port: '8006' };
  const call = stating(await refused(remove), '203.0.113.0/24');
  await undo(await edit(call));
  expect(sim.firewallRules).toEqual(before);
  await edit(call);
  await edit(remove);
  expect(sim.firewallRules).toEqual([{ ...office, comment: 'office; pve-mcp at 172.17.0.2 connects from here' }, CEPH]);

  showAddresses(sim, '172.18.0.9', sim.node('oak').ip);
  const { error } = await connect();
  expect(await error('pve_firewall', { action: 'block', peer: '192.0.2.99' })).toContain('may hide our address');
});

test('a stated address that is not let in cannot be ours', async () => {
  const { refused, sim } = await firewallLab({ from: '172.17.0.2' });
  const comment = 'pve-mcp at 172.17.0.2 connects from here';
  sim.firewallRules.push(
    rule('DROP', { source: '10.1.0.0/16' }),
    tcp('ACCEPT', '8006', { source: '10.1.0.1', comment }),
  );
  expect(await refused({ action: 'block', peer: '192.0.2.99' })).toContain('may hide our address');
});

test.each([
  [undefined, { peer: '192.0.2.9' }, "corosync's QDevice"],
  ['192.0.2.60', { peer: '192.0.2.60' }, 'the nfs storage filer'],
  ['filer.example.test', { peer: '192.0.2.60' }, 'the nfs storage filer'],
])('with the server %s, to block %j outbound is refused until its rule is there', async (server, args, victim) => {
  const { refused, edit, sim } = await firewallLab({ from: US });
  sim.setQdevice({ connected: true });
  sim.addStorage({ id: 'filer', type: 'nfs', content: ['images'] }).backing = server;
  const block = { action: 'block', direction: 'out', ...args };
  const text = await refused(block);
  expect(text).toContain(`- ${victim}`);
  for (const call of callsIn(text)) await edit(call);
  expect(await edit({ ...block, position: 1 })).toMatchObject({ verdict: 'partly' });
});

test('a guest that serves a storage is not cut off, by its own switch or by the cluster', async () => {
  const { refused, edit, sim, guest } = await firewallLab({ from: US, off: true });
  sim.addStorage({ id: 'filer', type: 'nfs', content: ['images'] }).backing = guest.lease;
  sim.firewall.enable = 1;
  expect(await refused({ action: 'enable', vmid: '120' })).toContain('filer, which web-a (120) serves');
  sim.firewall.enable = 0;
  await edit({ action: 'enable', vmid: '120' });
  const calls = callsIn(await refused({ action: 'enable' }));
  expect(calls).toMatchObject([{ vmid: '120', port: '2049,111' }]);
  for (const call of calls) await edit(call);
  expect(await edit({ action: 'enable' })).toMatchObject({ in_force: true });
});

test('a node that serves a storage to the others is not cut off', async () => {
  const { refused, sim } = await firewallLab({ from: US, off: true });
  sim.addStorage({ id: 'vault', type: 'pbs', content: ['backup'] }).backing = sim.node('elm').ip;
  expect(await refused({ action: 'enable' })).toContain('the pbs storage vault (tcp/8007 in) on elm');
});

test.each([true, false])("corosync's link 1 is kept open (with link 0: %s)", async (hasFirst) => {
  const { refused, sim } = await firewallLab({ from: US });
  for (const node of sim.nodes.values())
    node.rings = { ...(hasFirst && { ring0_addr: node.ip }), ring1_addr: `10.7.0.${node.id}` };
  expect(await refused({ action: 'block', proto: 'udp', port: '5406' })).toContain('further links');
  Object.assign(sim.firewall, { enable: 0, policy_out: 'DROP' });
  expect(await refused({ action: 'enable' })).toContain('further links (udp/5406:5412 out)');
});

test('a node that is down keeps its way to the others', async () => {
  const { refused, edit, sim } = await firewallLab({ from: US });
  sim.options.migration = 'secure,network=10.9.0.0/24';
  for (const { id, network } of sim.nodes.values())
    network.push({ iface: 'eno9', type: 'eth', cidr: `10.9.0.${id}/24` });
  sim.firewallRules.push(rule('ACCEPT', { source: '10.9.0.0/24' }));
  sim.setNodeOnline('elm', false);
  sim.refreshResources();
  const { id, ip } = sim.node('elm');
  expect(await refused({ action: 'block', node: 'oak', peer: `10.9.0.${id}` })).toContain('- migration');
  expect(await refused({ action: 'block', node: 'oak', peer: ip })).toContain('- corosync');
  await edit({ action: 'block', peer: '203.0.113.9' });
});

test("an unapplied edit of a node's address does not hide the address in force", async () => {
  const { refused, sim } = await firewallLab({ from: US });
  sim.options.migration = 'secure,network=10.9.0.0/24';
  for (const { id, network } of sim.nodes.values())
    network.push({ iface: 'eno9', type: 'eth', cidr: id === 2 ? '10.9.0.77/24' : `10.9.0.${id}/24` });
  const edited = [...sim.nodes.values()].find(({ id }) => id === 2) ?? sim.node('elm');
  edited.networkChanges = '@@ -1,2 +1,2 @@\n iface eno9 inet static\n-\taddress 10.9.0.2/24\n+\taddress 10.9.0.77/24\n';
  sim.firewallRules.push(rule('ACCEPT', { source: '10.9.0.0/24' }));
  expect(await refused({ action: 'block', node: 'oak', peer: '10.9.0.2' })).toContain('- migration');
});
