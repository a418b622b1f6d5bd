import { describe, expect, test } from 'vitest';
import type { Context } from '../../../src/cluster/context.ts';
import type { LiveGuest } from '../../../src/cluster/guest.ts';
import { readPreconditions } from '../../../src/cluster/placement/preconditions.ts';
import { startLab, tokenEnv, VERSIONS } from '../../support/lab.ts';

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('a device that only Proxmox knows to be local blocks a migration', async () => {
    const { sim, error, writes } = await startLab({ version });
    sim.guest(130).config.ivshmem = 'size=32';
    expect(await error('pve_migrate', { vmid: 130 })).toMatch(/^conflict: .*does not migrate it with ivshmem/);
    expect(writes()).toEqual([]);
  });

  test('a local CD on a storage that the login cannot see blocks it', async () => {
    const lab = await startLab({ version });
    lab.sim.guest(130).config.ide2 = 'local:iso/debian-12-netinst.iso,media=cdrom';
    const { error } = await lab.connect({ env: tokenEnv(lab.sim, { '/vms': ['VM.Audit', 'VM.Migrate'] }) });
    expect(await error('pve_migrate', { vmid: 130 })).toMatch(/^conflict: .*netinst\.iso exists only on ash/);
    expect(lab.writes()).toEqual([]);
  });

  test("a running VM with its host's CPU type goes only to a processor that has all its features", async () => {
    const { sim, ok, error } = await startLab({ version });
    Object.assign(sim.node('elm'), { cpuModel: 'Older', cpuFlags: ['sse4_2', 'aes'] });
    const target = async () => (await ok('pve_migrate', { vmid: 130, dry_run: true })).plan[0].after;
    expect(await target()).toBe('elm');
    sim.guest(130).config.cpu = 'host,flags=+aes';
    expect(await target()).toBe('oak');
    expect(await error('pve_migrate', { vmid: 130, target: 'elm' })).toMatch(/^conflict: .*\(Older\) lacks avx, avx2/);
    await ok('pve_power', { vmid: 130, action: 'stop' });
    expect(await target()).toBe('elm');
  });
});

test("negative affinity bars a container's target", async () => {
  const { sim, error, writes } = await startLab();
  for (const vmid of [130, 210]) sim.guest(vmid).ha = true;
  sim.haRules.push({ rule: 'apart', type: 'resource-affinity', affinity: 'negative', resources: 'vm:130,ct:210' });
  expect(await error('pve_migrate', { vmid: 210, target: 'ash' })).toMatch(
    /^conflict: .*HA rule apart keeps it away from db-a/,
  );
  expect(writes()).toEqual([]);
});

test('a verdict of any kind or form counts against a node', async () => {
  const reply = {
    allowed_nodes: ['oak'],
    not_allowed_nodes: { oak: {}, elm: { 'new-kind': 'too far' }, fir: { unavailable_storages: [] } },
    local_resources: ['usb0', 'clipboard=vnc', 'new-device'],
    'mapped-resources': ['usb0', 'hostpci0'],
    'mapped-resource-info': { usb0: {}, hostpci0: { 'live-migration': 1 } },
  };
  const api = { get: async (_: string, schema: { parse(value: unknown): unknown }) => schema.parse(reply) };
  const guest = { vmid: 130, node: 'ash', type: 'vm' } as LiveGuest;
  const verdict = await readPreconditions({ api } as unknown as Context, guest);
  expect(verdict).toMatchObject({ unmovable: ['new-device'], offlineOnly: ['usb0', 'clipboard=vnc'] });
  expect(['oak', 'elm', 'fir'].map((node) => verdict.against(node).flat(2).join(': '))).toEqual([
    '',
    'new-kind: too far',
    expect.stringContaining('gives no reason'),
  ]);
});
