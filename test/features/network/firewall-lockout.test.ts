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
