import { describe, expect, test } from 'vitest';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const card = (node: string, bus: string) => `node=${node},path=0000:${bus}:00.0,id=10de:2231`;

/** db-a runs on ash with a card that can move live. Without devices it would go to elm. */
async function equippedLab(options = {}) {
  const lab = await startLab(options);
  const { sim } = lab;
  const map = [card('ash', '01'), card('ash', '02'), card('oak', '01'), card('elm', '01')];
  sim.mappings.pci.set('gpu', { map, 'live-migration-capable': 1 });
  sim.guest(130).config.hostpci0 = 'mapping=gpu';
  const addUser = (vmid: number, node: string, state: 'running' | 'stopped' = 'running') =>
    sim.addGuest({ vmid, name: `ml-${vmid}`, node, state, storage: 'ceph', config: { hostpci0: 'mapping=gpu' } });
  const plan = async (more = {}) => {
    const { plan, warnings = [] } = await lab.ok('pve_migrate', { vmid: 130, dry_run: true, ...more });
    return { to: plan[0].after, said: warnings.join('\n') };
  };
  return { ...lab, addUser, plan };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a running VM goes only where its device is free', async () => {
    const { addUser, plan, error, ok, sim, writes } = await equippedLab({ version });
    expect((await plan()).to).toBe('elm');
    addUser(300, 'elm');
    expect(await error('pve_migrate', { vmid: 130, target: 'elm' })).toMatch(/^conflict: .*in use by ml-300 \(300\)/);
    expect(writes()).toEqual([]);
    await ok('pve_migrate', { vmid: 130 });
    expect(sim.guest(130)).toMatchObject({ node: 'oak', state: 'running' });
  });
});

test('the VMs of one drain do not count on the same device', async () => {
  const { addUser, confirmed, sim } = await equippedLab();
  addUser(300, 'ash');
  const { text } = await confirmed('pve_drain', { node: 'ash' });
  expect([sim.guest(130).node, sim.guest(300).node].sort(), text).toEqual(['elm', 'oak']);
});

test('a stopped VM prefers a node where it could start, and is told where it cannot', async () => {
  const { addUser, plan, ok } = await equippedLab();
  await ok('pve_power', { vmid: 130, action: 'stop' });
  addUser(300, 'elm');
  expect(await plan()).toEqual({ to: 'oak', said: '' });
  expect((await plan({ target: 'elm' })).said).toContain('is in use by ml-300');
});

test("a stopped VM's device is avoided, and otherwise warned of", async () => {
  const { addUser, plan } = await equippedLab();
  addUser(300, 'elm', 'stopped');
  expect((await plan()).to).toBe('oak');
  expect((await plan({ target: 'elm' })).said).toContain('is also assigned to ml-300');
});

test('the offer to move offline names no node where the VM could not start again', async () => {
  const { addUser, error, sim } = await equippedLab();
  sim.mappings.pci.get('gpu')!['live-migration-capable'] = 0;
  addUser(300, 'elm');
  expect(await error('pve_migrate', { vmid: 130 })).toContain('It can move offline to oak:');
});

test('a login that cannot see the mapping still migrates, and is told what was not checked', async () => {
  const { connect, sim } = await equippedLab();
  const { ok } = await connect({ env: tokenEnv(sim, { '/vms': ['VM.Audit', 'VM.Migrate'] }) });
  expect((await ok('pve_migrate', { vmid: 130, target: 'elm' })).warnings.join('\n')).toMatch(/gpu.*Mapping\.Audit/);
});
