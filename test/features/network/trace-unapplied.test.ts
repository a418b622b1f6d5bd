import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parseEdits } from '../../../src/cluster/running-network.ts';
import { ON, startTraceLab } from './trace-lab.ts';

const HEAD = '--- /etc/network/interfaces\t2026-01-01\n+++ /etc/network/interfaces.new\t2026-01-02\n@@ -9,7 +9,7 @@\n';
const UNKNOWN = { verdict: 'unknown', reason: expect.stringContaining('oak has network edits that are not applied') };

async function startEdited(diff: string[], settings: object = {}) {
  const lab = await startTraceLab();
  lab.container(303, 'far', 'elm');
  Object.assign(lab.sim.node('oak').network[1] ?? {}, settings);
  lab.sim.node('oak').networkChanges = HEAD + diff.join('\n');
  return lab;
}

test("an edit of a bridge's VLANs leaves open only what depends on them", async () => {
  const diff = [' \tbridge-stp off', ' \tbridge-vlan-aware yes', '-\tbridge-vids 2-10', '+\tbridge-vids 2-4094'];
  const { trace, nic, ok } = await startEdited(diff, { bridge_vlan_aware: 1, bridge_vids: '2-4094' });
  for (const vmid of [301, 302, 303]) nic(vmid, `ip=192.0.2.${vmid - 200}/24,tag=20`);
  expect(await trace({ to: 'far' })).toMatchObject(UNKNOWN);
  expect(await trace()).toMatchObject({ verdict: 'allowed' });
  nic(301, 'ip=192.0.2.101/24,tag=1');
  expect(await trace()).toMatchObject({ verdict: 'blocked' });
  nic(302, 'ip=192.0.2.102/24');
  expect(await trace()).toMatchObject(UNKNOWN);
  expect((await ok('pve_list', { kind: 'networks' })).warnings).toEqual([UNKNOWN.reason]);
});

test("an edit of a node's address is not taken as in force", async () => {
  const diff = [' iface vmbr0 inet static', '-\taddress 192.0.2.11/24', '+\taddress 192.0.2.11/16'];
  const { sim, trace, ok } = await startEdited(diff, { cidr: '192.0.2.11/16' });
  sim.setFirewall('cluster', ON);
  for (const to of ['oak', '192.0.2.11']) expect(await trace({ to, port: 22 })).toMatchObject(UNKNOWN);
  expect(await trace({ to: 'far' })).toMatchObject({ verdict: 'allowed' });
  expect(JSON.stringify(await ok('pve_list', { kind: 'firewall', node: 'oak' }))).not.toContain('192.0.0.0/16');
});

test('a new bridge does not exist yet, and a removed one may still', async () => {
  const added = ['+auto vmbr9', '+iface vmbr9 inet static', '+\taddress 10.9.0.1/24', '+\tbridge-ports none'];
  const { sim, trace, nic } = await startEdited(['-iface vmbr8 inet manual', '-\tbridge-ports eno2', ...added]);
  sim.node('oak').network.push({ iface: 'vmbr9', type: 'bridge', cidr: '10.9.0.1/24', active: 0 });
  expect(await trace({ to: 'oak' })).toMatchObject({ verdict: 'allowed', to: 'node oak at 192.0.2.11' });
  expect(await trace({ to: '10.9.0.1' })).toMatchObject({ to: '10.9.0.1' });
  nic(301, 'bridge=vmbr8,ip=192.0.2.101/24');
  expect(await trace({ to: 'far' })).toMatchObject(UNKNOWN);
});

test('a changed line belongs to the header above it in its own hunk', () => {
  const name = fc.stringMatching(/^[a-z][a-z0-9.]{1,9}$/);
  const property = fc.property(name, fc.constantFrom('+', '-'), fc.string(), (iface, sign, comment) => {
    const diff = `${HEAD} iface ${iface} inet static\n${sign}#${comment}\n${sign}\tgateway 10.0.0.1\n@@ -30 +30 @@\n${sign}\tmtu 9000`;
    expect(parseEdits(diff).edits).toEqual([{ iface, option: 'gateway' }, { option: 'mtu' }]);
  });
  fc.assert(property, { seed: 1 });
  const renamed = parseEdits('-iface lan inet manual\n+iface dmz inet manual\n \tbridge-ports eno2');
  expect(renamed.edits.map(({ iface }) => iface)).toEqual(['lan', 'dmz']);
});
