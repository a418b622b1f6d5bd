// @module-tag slow
import { describe, expect, test } from 'vitest';
import { type Lab, startLab, VERSIONS } from '../../support/lab.ts';

const volume = ({ sim }: Lab, vmid: number, key: string) => String(sim.guest(vmid).config[key]).split(',')[0];

describe.each(VERSIONS)('on Proxmox VE %i', (version) => {
  test('new disks, imports and full clones are qcow2 where the storage takes it', async () => {
    const lab = await startLab({ version });
    const config = { efidisk0: 'nas:1', tpmstate0: 'nas:1,version=v2.0', scsi1: 'nas:1,format=raw', scsi2: 'ceph:1' };
    const image = 'local:import/debian-12-genericcloud-amd64.qcow2';
    await lab.ok('pve_create_guest', { type: 'vm', name: 'new', newid: 300, storage: 'nas', image, config });
    await lab.ok('pve_configure', { vmid: 300, set: { scsi3: 'nas:2' } });
    const formats = ['scsi0', 'efidisk0', 'scsi3', 'tpmstate0', 'scsi1', 'scsi2'].map(
      (key) => volume(lab, 300, key).split('.')[1],
    );
    expect(formats).toEqual(['qcow2', 'qcow2', 'qcow2', version === 9 ? 'qcow2' : 'raw', 'raw', undefined]);

    await lab.ok('pve_clone', { vmid: 9000, newid: 301, storage: 'nas' });
    expect(volume(lab, 301, 'scsi0')).toMatch(/\.qcow2$/);
    await lab.ok('pve_snapshot', { vmid: 301, action: 'create', name: 'first' });
    await lab.ok('pve_clone', { vmid: 9100, newid: 302, storage: 'nas' });
    expect(volume(lab, 302, 'rootfs')).toMatch(/\.raw$/);
  });
});

test('a move makes qcow2, also within a storage and on LVM with volume chains, and its undo brings raw back', async () => {
  const lab = await startLab();
  lab.sim.addStorage({ id: 'chained', type: 'lvm', volumeChain: true });
  lab.sim.addGuest({ vmid: 300, name: 'old', node: 'oak', config: { scsi0: 'nas:300/vm-300-disk-0.raw,size=8G' } });
  expect(await lab.error('pve_snapshot', { vmid: 300, action: 'create', name: 'first' })).toContain('makes it qcow2');
  for (const storage of ['nas', 'chained']) {
    const { change } = await lab.ok('pve_configure', { vmid: 300, move: { scsi0: storage } });
    expect(volume(lab, 300, 'scsi0')).toMatch(new RegExp(`^${storage}:.*qcow2$`));
    expect((await lab.ok('pve_configure', { vmid: 300, move: { scsi0: storage } })).changes).toEqual([]);
    expect((await lab.confirmed('pve_undo', { change })).data.status).toBe('done');
    expect(volume(lab, 300, 'scsi0')).toMatch(/^nas:.*raw$/);
  }
});

describe('a volume that shared storage shows late', () => {
  async function labWithSlowShare(showsLateMs: number) {
    const lab = await startLab();
    lab.sim.addStorage({ id: 'share', type: 'nfs', showsLateMs });
    lab.sim.addGuest({ vmid: 9001, name: 'tpl-nfs', node: 'oak', template: true, storage: 'share' });
    return lab;
  }

  test('is waited for by provisioning, which then grows it', async () => {
    const lab = await labWithSlowShare(20_000);
    await lab.ok('pve_provision', {
      from: '9001',
      name: 'new',
      node: 'elm',
      disk: '40G',
      timeout: 600,
    });
    expect(lab.writes(/resize/).length).toBeGreaterThan(1);
    expect([...lab.sim.guests.values()].find(({ config }) => config.name === 'new')).toMatchObject({
      state: 'running',
      config: { scsi0: expect.stringContaining('size=40G') },
    });
  });

  test.each([
    ['pve_power', { action: 'start' }],
    ['pve_configure', { resize: { scsi0: '+1G' } }],
    ['pve_configure', { set: { scsi0: 'discard=on' } }],
    ['pve_configure', { move: { scsi0: 'ceph' } }],
  ])('is waited for by %s %j after a clone', async (tool, args) => {
    const lab = await labWithSlowShare(20_000);
    await lab.ok('pve_clone', { vmid: 9001, newid: 300, target: 'elm' });
    expect((await lab.ok(tool, { vmid: 300, ...args, timeout: 600 })).status).toBe('done');
    expect(lab.writes(/\/300\//).length).toBeGreaterThan(1);
  });

  test('is reported as missing if it never shows', async () => {
    const lab = await labWithSlowShare(Infinity);
    await lab.ok('pve_clone', { vmid: 9001, newid: 300, target: 'elm' });
    expect(await lab.error('pve_power', { vmid: 300, action: 'start', timeout: 600 })).toContain('does not exist');
  });
});
