import { expect, test } from 'vitest';
import { setFirewall } from '../../../src/sim/model/firewall.ts';
import { startLab, tokenEnv } from '../../support/lab.ts';

const CLUSTER = `[OPTIONS]
enable: 1
[RULES]
IN ACCEPT -p tcp -dport 9100
FORWARD DROP
[group web]
IN Web(ACCEPT) # the shop
|IN SSH(ACCEPT)`;

const GUEST = `[OPTIONS]
enable: 1
policy_in: REJECT
[RULES]
GROUP web
IN DROP -source dc/gone
GROUP missing
IN DROP -p tcp -dport 443
IN SSH(ACCEPT) -i net0`;

async function filtering() {
  const lab = await startLab();
  setFirewall(lab.sim.cluster, CLUSTER);
  setFirewall(lab.sim.node('oak'), '[RULES]\nIN DROP -p tcp -dport 9100');
  setFirewall(lab.sim.node('elm'), '[OPTIONS]\nenable: 0\n[RULES]\nIN ACCEPT');
  setFirewall(lab.sim.guest(120), GUEST);
  return { ...lab, list: (args = {}) => lab.ok('pve_list', { kind: 'firewall', ...args }) };
}

test("gives a guest's rules in order, with groups expanded, and why some are not in force", async () => {
  const { list } = await filtering();
  const { items, warnings } = await list({ select: '120' });
  expect(warnings).toBeUndefined();
  expect(items).toMatchObject([
    {
      scope: 'guest',
      vmid: 120,
      pos: 0,
      group: 'web',
      macro: 'Web',
      dport: '80,443',
      in_force: true,
      comment: 'the shop',
    },
    { pos: 0, group: 'web', macro: 'SSH', in_force: false, why: 'it is disabled' },
    { pos: 1, in_force: false, why: expect.stringContaining("no such alias 'dc/gone'") },
    { pos: 2, type: 'group', in_force: false, why: 'there is no group missing' },
    { pos: 3, in_force: false, why: expect.stringContaining('decided earlier, by rule 0 of the group web') },
    { pos: 4, iface: 'net0', in_force: true },
    { type: 'policy', direction: 'in', action: 'REJECT', in_force: true },
    { type: 'policy', direction: 'out', action: 'ACCEPT', in_force: true },
  ]);
});

test('names each switch that is off', async () => {
  const { list, sim } = await filtering();
  sim.cluster.firewall.enable = 0;
  sim.guest(120).firewall.enable = 0;
  sim.guest(120).config.net0 = 'virtio=02:00:00:00:01:20,bridge=vmbr0';
  const { items } = await list({ select: '120', where: 'pos=4' });
  expect(items).toMatchObject([
    {
      in_force: false,
      why: "the cluster's firewall is off; the guest's firewall is off; firewall=1 is not set on net0",
    },
  ]);
});

test("gives a node's rules, then the cluster's, the built-in ones and the policies", async () => {
  const { list } = await filtering();
  expect((await list({ node: 'oak' })).items).toMatchObject([
    { scope: 'node', node: 'oak', pos: 0, action: 'DROP', in_force: true },
    { scope: 'cluster', pos: 0, in_force: false, why: expect.stringContaining("by the node's rule 0") },
    { scope: 'cluster', direction: 'forward', in_force: false, why: expect.stringContaining('only nftables') },
    { type: 'builtin', comment: 'management', source: expect.stringMatching(/^[\d.]+\/\d+$/) },
    { type: 'builtin', comment: 'corosync' },
    { type: 'policy', direction: 'in', action: 'DROP' },
    { type: 'policy', direction: 'out', action: 'ACCEPT' },
  ]);
});

test('without a filter, gives every firewall that is configured', async () => {
  const { list } = await filtering();
  const { items } = await list({ where: 'pos=0 action=ACCEPT' });
  expect(items).toMatchObject([
    { node: 'elm', in_force: false, why: "the node's firewall is off on elm" },
    { scope: 'cluster', in_force: true, why: "the node's firewall is off on elm" },
    { vmid: 120 },
    { vmid: 120 },
  ]);
});

test('what a token may not read is never none', async () => {
  const { sim, connect } = await filtering();
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['PVEAuditor'] }) });
  const { items, warnings } = await ok('pve_list', { kind: 'firewall' });
  expect(warnings).toEqual([expect.stringMatching(/the cluster.* could not be read in full: .*Sys.Audit/)]);
  expect(items).toContainEqual({
    scope: 'cluster',
    type: 'unread',
    in_force: 'unknown',
    why: 'the rules could not be read',
  });
  expect(items).toContainEqual(expect.objectContaining({ vmid: 120, group: 'web', type: 'unread' }));
  expect(items).toContainEqual(expect.objectContaining({ vmid: 120, pos: 4, in_force: 'unknown' }));
  expect(items).not.toContainEqual(expect.objectContaining({ in_force: true }));
});

test('the rules on a node that is offline are unread', async () => {
  const { list, sim } = await filtering();
  sim.setNodeOnline('ash', false);
  const { items, warnings } = await list({ where: 'type=unread' });
  expect(items).toContainEqual(expect.objectContaining({ scope: 'node', node: 'ash' }));
  expect(items).toContainEqual(expect.objectContaining({ vmid: 130 }));
  expect(warnings.join()).toContain('node ash could not be read');
});
