import { expect, test } from 'vitest';
import { type Lab, startLab, tokenEnv } from '../../support/lab.ts';

function plug({ sim }: Lab, vmid: number, bridge: string, nodes: string[]) {
  const { config } = sim.guest(vmid);
  config.net0 = String(config.net0).replace('vmbr0', bridge);
  for (const node of nodes) sim.node(node).network.push({ iface: bridge, type: 'bridge' });
}

test.each([[['elm']], [[]]])('a missing bridge stops a migration, a drain and a clone (on %j)', async (nodes) => {
  const lab = await startLab();
  plug(lab, 210, 'vmbr7', nodes);
  const missing = 'ash has no bridge or VNet vmbr7';
  expect(await lab.error('pve_migrate', { vmid: 210, target: 'ash' })).toContain(missing);
  expect(await lab.error('pve_clone', { vmid: 210, name: 'copy', target: 'ash' })).toContain(missing);
  expect((await lab.ok('pve_drain', { node: 'elm', dry_run: true })).plan[0].action).toContain(missing);
  expect(lab.writes()).toEqual([]);
});

test('the chosen node has the bridge, and a VNet counts', async () => {
  const lab = await startLab();
  plug(lab, 210, 'vmbr7', ['elm', 'oak']);
  expect(await lab.ok('pve_migrate', { vmid: 210 })).toMatchObject({ node: 'oak', state: 'running' });
  plug(lab, 120, 'dmz', []);
  lab.sim.vnets.push({ vnet: 'dmz', zone: 'edge' });
  expect((await lab.ok('pve_migrate', { vmid: 120, target: 'ash' })).warnings).toBeUndefined();
});

test('a login that cannot list bridges is warned, and a failed start is reported', async () => {
  const lab = await startLab();
  const { ok, error } = await lab.connect({ env: tokenEnv(lab.sim, { '/vms': ['VM.Audit', 'VM.Migrate'] }) });
  expect((await ok('pve_migrate', { vmid: 130, target: 'oak' })).warnings.join()).toMatch(
    /SDN\.Audit.*not checked: .*bridge vmbr0/,
  );
  plug(lab, 210, 'vmbr7', ['elm']);
  expect(await error('pve_migrate', { vmid: 210, target: 'ash' })).toMatch(/'vmbr7' does not exist.*on ash, stopped/s);
});

test('a device ties a container to its node, unless every node has it', async () => {
  const { ok, error, sim, writes } = await startLab();
  const { config } = sim.guest(210);
  config.dev0 = '/dev/ttyUSB0,mode=0660';
  expect(await error('pve_migrate', { vmid: 210 })).toContain('dev0 (/dev/ttyUSB0)');
  expect(writes()).toEqual([]);
  await ok('pve_power', { vmid: 210, action: 'shutdown' });
  expect(await error('pve_power', { vmid: 210, action: 'start' })).toContain('Device /dev/ttyUSB0 does not exist');
  sim.guest(210).config.dev0 = 'path=/dev/net/tun';
  expect((await ok('pve_migrate', { vmid: 210, target: 'ash' })).node).toBe('ash');
});

test('a node in HA maintenance is never chosen, but can be named', async () => {
  const { ok, error, sim } = await startLab();
  sim.guest(130).ha = true;
  sim.node('ash').maintenance = true;
  expect((await ok('pve_migrate', { vmid: 210, dry_run: true })).plan[0].after).toBe('oak');
  sim.node('oak').maintenance = true;
  expect(await error('pve_migrate', { vmid: 210 })).toContain('ash: it is in HA maintenance mode');
  expect((await ok('pve_drain', { node: 'elm', dry_run: true })).plan[0].action).toContain('maintenance mode');
  expect((await ok('pve_migrate', { vmid: 210, target: 'ash' })).node).toBe('ash');
});
