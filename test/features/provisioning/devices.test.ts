// @module-tag slow
import { describe, expect, test } from 'vitest';
import { startShellLab } from '../../support/command-line.ts';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

const card = (node: string, bus: string) => `node=${node},path=0000:${bus}:00.0,id=10de:2231`;

async function equippedLab(options = {}) {
  const lab = await startLab(options);
  const { sim } = lab;
  sim.mappings.pci.set('gpu', { map: [card('oak', '01'), card('elm', '02')] });
  sim.mappings.pci.set('pair', { map: [card('oak', '03'), card('oak', '04')] });
  sim.mappings.usb.set('key', { map: ['node=oak,id=1050:0407'] });
  let count = 0;
  const args = (devices: unknown, more: object) => ({ type: 'vm', name: `vm-${++count}`, devices, ...more });
  const create = async (devices: unknown, more = {}) => {
    const { vmid, node, warnings = [] } = await lab.ok('pve_create_guest', args(devices, more));
    return { vmid, node, config: sim.guest(vmid).config, said: warnings.join('\n') };
  };
  const refused = (devices: unknown, more = {}) => lab.error('pve_create_guest', args(devices, more));
  return { ...lab, create, refused };
}

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('each VM goes where the device is free, until it is free nowhere', async () => {
    const { create, refused, writes } = await equippedLab({ version });
    const first = await create(['GPU'], { start: true, os: 'windows11' });
    const second = await create('gpu', { start: true });
    expect([first.config.hostpci0, second.config.hostpci0]).toEqual(['mapping=gpu,pcie=1', 'mapping=gpu']);
    expect(new Set([first.node, second.node])).toEqual(new Set(['elm', 'oak']));
    const before = writes().length;
    expect(await refused(['gpu'], { start: true })).toMatch(/^conflict: .*of mapping gpu is in use by vm-\d/);
    expect(writes()).toHaveLength(before);
    expect((await create(['gpu'])).said).toContain('is in use by');
  });

  test("a provision adds devices beside the template's own, and counts its own guests", async () => {
    const { ok, error, sim, writes } = await equippedLab({ version });
    const call = { from: 'tpl-deb', name: 'ml', devices: ['pair'] };
    expect(await error('pve_provision', { ...call, count: 3 })).toMatch(
      /every device of mapping pair is in use by ml-1, ml-2/,
    );
    expect(writes()).toEqual([]);
    Object.assign(sim.guest(9000).config, { hostpci0: 'mapping=gpu', usb0: 'spice' });
    const { results } = await ok('pve_provision', { ...call, devices: 'gpu, pair, pair, key' });
    const { config, state } = sim.guest(results[0].vmid);
    expect([state, config.hostpci0, config.hostpci1, config.hostpci2, config.hostpci3, config.usb1]).toEqual([
      'running',
      'mapping=gpu',
      'mapping=pair',
      'mapping=pair',
      undefined,
      'mapping=key',
    ]);
  });
});

test('a provision from an image spreads over the nodes that have the device', async () => {
  const { ok, sim } = await equippedLab();
  for (const node of ['oak', 'elm']) sim.addVolume({ volid: 'local:import/cloud.qcow2', node });
  const { results } = await ok('pve_provision', { from: 'cloud.qcow2', name: 'ml', count: 2, devices: ['gpu'] });
  const made = results.map(
    ({ vmid }: { vmid: number }) => `${sim.guest(vmid).node} ${sim.guest(vmid).config.hostpci0}`,
  );
  expect(made.sort()).toEqual(['elm mapping=gpu', 'oak mapping=gpu']);
});

test("a stopped VM's device is avoided, and otherwise warned of", async () => {
  const { create, sim } = await equippedLab();
  sim.addGuest({ vmid: 300, name: 'idle', node: 'elm', config: { hostpci0: '02:00' } });
  expect(await create(['gpu'], { start: true })).toMatchObject({ node: 'oak', said: '' });
  expect((await create(['gpu'], { start: true })).said).toContain('is also assigned to idle (300)');
});

type Sim = Awaited<ReturnType<typeof equippedLab>>['sim'];

test.each<[string, (sim: Sim) => unknown]>([
  ['is in use by web-a (120)', (sim) => (sim.guest(120).config.hostpci0 = '0000:01:00')],
  [
    'web-a (120), which has 0000:07:00.0 of the same IOMMU group',
    (sim) => {
      sim.node('oak').pci = { '0000:01:00.0': { iommugroup: 3 }, '0000:07:00.0': { iommugroup: 3 } };
      sim.guest(120).config.hostpci0 = '07:00.0';
    },
  ],
  ['oak has no IOMMU', (sim) => (sim.node('oak').lacksIommu = true)],
  ["pci device '0000:01:00.0' not found", (sim) => sim.node('oak').absent.push('0000:01:00.0')],
])('placement, diagnosis and the failed start all say: %s', async (cause, arrange) => {
  const { create, refused, error, call, sim } = await equippedLab();
  arrange(sim);
  expect(await refused(['gpu'], { start: true, node: 'oak' })).toContain(cause);
  expect((await create(['gpu'], { start: true })).node).toBe('elm');
  const { vmid } = await create(['gpu'], { node: 'oak' });
  expect((await error('pve_power', { vmid, action: 'start' })).split('Its devices')[1]).toContain(cause);
  expect((await call('pve_diagnose', { vmid })).text).toContain(cause);
});

test('mediated devices need a type, and are shared until none is left', async () => {
  const { create, refused, sim } = await equippedLab();
  sim.mappings.pci.set('vgpu', { mdev: 1, map: [card('oak', '08'), card('oak', '09')] });
  sim.node('oak').pci = { '0000:08:00.0': { mdev: { 'nvidia-63': 1 } }, '0000:09:00.0': { mdev: { 'nvidia-63': 1 } } };
  expect(await refused(['vgpu'])).toContain('vgpu:TYPE. It offers nvidia-63');
  for (const _ of [1, 2])
    expect((await create(['vgpu:nvidia-63'], { start: true })).config.hostpci0).toMatch(/mapping=vgpu.*mdev=nvidia-63/);
  expect(await refused(['vgpu:nvidia-63'], { start: true })).toContain('no free mediated device of type nvidia-63');
});

test('what cannot be meant is refused with the remedy', async () => {
  const { create, refused, sim, writes } = await equippedLab();
  sim.mappings.usb.set('gpu', { map: ['node=oak,id=1234:0001'] });
  expect(await refused(['gpu'])).toContain('Give pci:gpu or usb:gpu');
  expect(await refused(['01:00.0'])).toContain('It is in the mapping gpu');
  expect(await refused(['dead:beef'])).toContain('POST /cluster/mapping/pci');
  expect(await refused(['pari'])).toMatch(/^not_found: there is no mapping.*pair/);
  sim.mappings.usb.set('far', { map: ['node=ash,id=1234:0002'] });
  expect(await refused(['pair', 'far'])).toContain('no node has all the devices: pair is on oak; far is on ash');
  expect(await refused(['far'], { node: 'oak', start: true })).toContain('has no entry (only for ash)');
  expect(await refused('mapping=pair,pcie=1')).toContain('Give options in config');
  expect(await refused(['key', 'KEY'])).toContain('more than once');
  expect(await refused(['pair', 'pair', 'pair'])).toContain('more than 2 times');
  expect(await refused(['key'], { type: 'container', image: 'any.tar.zst' })).toContain('no mappings for containers');
  expect(writes()).toEqual([]);
  const { config } = await create(['pci:gpu', 'key'], { config: { hostpci0: 'x-vga=1' }, start: true });
  expect([config.hostpci0, config.usb0]).toEqual(['mapping=gpu,x-vga=1', 'mapping=key']);
  expect(await refused(['key'], { start: true })).toContain('USB device 1050:0407 of mapping key is in use by');
});

test('the list shows groups, mappings and users, and never takes the unknown for free', async () => {
  const { ok, sim, connect } = await equippedLab();
  sim.node('oak').pci = { '0000:01:00.0': { iommugroup: 3 }, '0000:07:00.0': { iommugroup: 3 } };
  sim.node('oak').absent.push('0000:04:00.0');
  sim.guest(120).config.hostpci0 = 'mapping=gpu';
  sim.addGuest({ vmid: 300, name: 'idle', node: 'oak', config: { usb0: 'mapping=key' } });
  const query = { kind: 'devices', node: 'oak' };
  expect((await ok('pve_list', query)).items).toMatchObject([
    {
      address: '0000:01:00.0',
      id: '10de:2231',
      iommu_group: 3,
      mapping: ['gpu'],
      state: 'in_use',
      used_by: ['web-a (120)'],
    },
    { address: '0000:03:00.0', mapping: ['pair'], state: 'free' },
    { address: '0000:07:00.0', state: 'group_in_use' },
    { address: '0000:04:00.0', state: 'missing', problem: expect.stringContaining('not found') },
    { type: 'usb', id: '1050:0407', mapping: ['key'], state: 'free', used_by: ['idle (300) stopped'] },
  ]);
  const limited = await connect({ env: tokenEnv(sim, { '/': ['Sys.Audit', 'Mapping.Audit'] }) });
  const { items, warnings } = await limited.ok('pve_list', query);
  expect([items[0].state, items.at(-1).mapping]).toEqual(['unknown', ['key']]);
  expect(warnings.join('\n')).toMatch(/USB devices of oak unknown.*Sys\.Modify/);
  expect(warnings.join('\n')).toContain('a hidden VM may hold a device');
});

test("the users of a mapping's every device keep them, and their groups, from other mappings", async () => {
  const { create, refused, ok, sim } = await equippedLab();
  sim.mappings.pci.set('single', { map: [card('oak', '03')] });
  sim.node('oak').pci = { '0000:03:00.0': { iommugroup: 3 }, '0000:07:00.0': { iommugroup: 3 } };
  const states = async () => {
    const { items } = await ok('pve_list', { kind: 'devices', node: 'oak', where: 'iommu_group=3' });
    return items.map(({ state }: { state: string }) => state);
  };
  await create(['pair'], { start: true });
  expect(await states()).toEqual(['maybe_in_use', 'maybe_in_use']);
  await create(['pair'], { start: true });
  expect(await states()).toEqual(['in_use', 'group_in_use']);
  expect(await refused(['single'], { start: true })).toMatch(/^conflict: .*of mapping single is in use by vm-1.*vm-2/);
});

test('the shell takes os and devices', { tags: 'slow' }, async () => {
  const { run, sim } = await startShellLab();
  sim.mappings.pci.set('gpu', { map: [card('oak', '01')] });
  sim.mappings.usb.set('key', { map: ['node=oak,id=1050:0407'] });
  const made = await run('create-guest --type vm --name desk --os Win11 --devices gpu,key');
  expect(made.code, made.stderr).toBe(0);
  expect(sim.guest(100).config).toMatchObject({ ostype: 'win11', hostpci0: 'mapping=gpu,pcie=1', usb0: 'mapping=key' });
  expect((await run('list devices oak')).stdout).toMatch(/0000:01:00\.0.*desk \(100\) stopped/);
});
