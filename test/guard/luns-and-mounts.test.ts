// @module-tag slow
import { describe, expect, test } from 'vitest';
import { volumesInPath } from '../../src/pve/host-paths.ts';
import { startLab } from '../support/lab.ts';

const lun = (number: number) => `san:0.0.${number}.scsi-3600140500${number}`;

describe('iSCSI LUNs', () => {
  async function labWithLuns() {
    const lab = await startLab();
    lab.sim.addStorage({ id: 'san', type: 'iscsi' });
    lab.sim.addStorage({ id: 'direct', type: 'iscsidirect' });
    lab.sim.addStorage({ id: 'remote-zfs', type: 'zfs' });
    lab.sim.addStorage({ id: 'san-lvm', type: 'lvm', shared: true, base: lun(0) });
    for (const volid of [lun(0), lun(1), lun(2), 'direct:lun0', 'direct:lun1', 'remote-zfs:vm-777-disk-0'])
      lab.sim.addVolume({ volid });
    const config = {
      scsi1: `${lun(1)},size=8G`,
      scsi2: '/dev/disk/by-id/scsi-36001405002,size=8G',
      scsi3: 'direct:lun0,size=8G',
    };
    lab.sim.addGuest({ vmid: 150, name: 'filer', node: 'oak', storage: 'remote-zfs', config });
    return lab;
  }

  test('are never orphans, while a loose volume of ZFS over iSCSI is', async () => {
    const { items } = await (await labWithLuns()).ok('pve_list', { kind: 'disks' });
    expect(items.filter(({ orphan }) => orphan !== false).map(({ volid }) => volid)).toEqual([
      'remote-zfs:vm-777-disk-0',
    ]);
    expect(items.find(({ volid }) => volid === lun(0))).toMatchObject({ use: 'base of san-lvm' });
    expect(items.find(({ volid }) => volid === lun(1))).toMatchObject({ use: 'scsi1', vmid: 150 });
  });

  test('are shown as kept when their guest is destroyed, and are kept', async () => {
    const lab = await labWithLuns();
    let question = '';
    const asking = await lab.connect({
      person(asked) {
        question = asked;
        return { action: 'decline' };
      },
    });
    await asking.call('pve_destroy', { vmid: 150 });
    expect(question).toContain('delete 1 guest with its own disks');
    const { text } = await lab.call('pve_destroy', { vmid: 150 });
    expect(text).toContain('has the disks scsi0 (20G on remote-zfs);');
    expect(text).toContain(`keep the data of scsi1 (${lun(1)}), scsi2 (/dev/disk/by-id/scsi-36001405002), scsi3`);
    expect((await lab.confirmed('pve_destroy', { vmid: 150 })).data.status).toBe('done');
    expect(Object.keys(lab.sim.state().volumes)).toEqual(expect.arrayContaining([lun(1), 'direct:lun0']));
  });

  test('take no new disk, and the one under an LVM storage is given to no guest', async () => {
    const lab = await labWithLuns();
    expect(await lab.error('pve_create_guest', { type: 'vm', name: 'new', storage: 'san' })).toContain(
      'only iSCSI LUNs',
    );
    expect(await lab.error('pve_configure', { vmid: 120, set: { scsi1: lun(0) } })).toContain(
      'holds the storage san-lvm',
    );
    expect(lab.writes()).toEqual([]);
  });
});

describe("a path into another guest's volume", () => {
  const MEDIA = '/tank/subvol-150-disk-0/srv/media';

  async function labWithMount(config: Record<string, string>, rootfs = 'tank:subvol-150-disk-0', env = {}) {
    const lab = await startLab({ env });
    lab.sim.addStorage({ id: 'tank', type: 'zfspool' });
    lab.sim.addStorage({ id: 'files', type: 'dir', path: '/srv/files' });
    lab.sim.addStorage({ id: 'butter', type: 'btrfs', path: '/srv/butter' });
    lab.sim.addGuest({ vmid: 150, name: 'filer', node: 'oak', kind: 'lxc', config: { rootfs: `${rootfs},size=8G` } });
    lab.sim.addGuest({ vmid: 103, name: 'player', node: 'oak', kind: 'lxc', config });
    return lab;
  }

  test.each([
    ['a bind mount on ZFS', { mp0: `${MEDIA},mp=/media` }, undefined],
    ['a raw mount', { lxc: `lxc.cap.drop: \nlxc.mount.entry: ${MEDIA} media none bind 0 0` }, undefined],
    ['a device', { dev0: 'path=/dev/mapper/pve-vm--150--disk--0,mode=0660' }, 'local-lvm:vm-150-disk-0'],
    [
      'a bind mount on a directory',
      { mp0: '/srv/files/images/150/subvol-150-disk-0.subvol/srv,mp=/media' },
      'files:150/subvol-150-disk-0.subvol',
    ],
    [
      'a raw mount on Btrfs',
      { lxc: 'lxc.mount.entry: /srv/butter/images/150/vm-150-disk-0/disk.raw disk none bind 0 0' },
      'butter:150/vm-150-disk-0.raw',
    ],
  ])('leads the question before a destroy: %s', async (_, config, rootfs) => {
    const lab = await labWithMount(config, rootfs);
    const { data, text } = await lab.call('pve_destroy', { vmid: 150 });
    expect(data.status).toBe('needs_confirmation');
    expect(text).toContain('Guest 103 uses a volume of guest 150 that this would delete');
    expect(lab.writes()).toEqual([]);
    expect((await lab.confirmed('pve_destroy', { vmid: 150 })).data.status).toBe('done');
  });

  test('is named before a move, a migration, a conversion, an overwrite and a rollback', async () => {
    const lab = await labWithMount({ mp0: `${MEDIA},mp=/media` });
    lab.sim.addBackup({ vmid: 150, storage: 'nas' });
    const asks = async (tool: string, args: object) => {
      const { data, text } = await lab.call(tool, { vmid: 150, ...args });
      expect(data?.status, text).toBe('needs_confirmation');
      expect(text).toContain('Guest 103 uses a volume of guest 150');
    };
    await asks('pve_configure', { move: { rootfs: 'ceph' } });
    await asks('pve_migrate', { target: 'elm' });
    await asks('pve_configure', { template: true });
    await asks('pve_restore', { overwrite: true });
    lab.sim.addSnapshot(150, 'old');
    await asks('pve_snapshot', { action: 'rollback', name: 'old' });
    expect(lab.writes()).toEqual([]);
  });

  test('refuses the destroy where nobody is asked', async () => {
    const lab = await labWithMount({ mp0: `${MEDIA},mp=/media` }, undefined, { PVE_CONFIRM: 'off' });
    expect(await lab.error('pve_destroy', { vmid: 150 })).toMatch(/^conflict: .*guest 103 has as mp0/);
    expect(lab.writes()).toEqual([]);
  });

  test('does not concern a volume of the same name on another storage', async () => {
    const lab = await labWithMount({ mp0: `${MEDIA},mp=/media` }, 'local-zfs:subvol-150-disk-0');
    expect((await lab.call('pve_destroy', { vmid: 150 })).text).not.toContain('103');
  });

  test('gives the volume, whatever follows its name', () => {
    for (let disk = 0; disk < 25; disk++) {
      const stem = `vm-${100 + disk * 37}-disk-${disk}`;
      const paths = [
        `/dev/zvol/tank/${stem}-part${disk + 1}`,
        `/dev/mapper/pve-${stem.replaceAll('-', '--')}p2`,
        `/srv//images/1/${stem}.qcow2`,
        `/srv/images/1/${stem}/disk.raw`,
      ];
      for (const path of paths) expect(volumesInPath(path).map((found) => found.stem)).toEqual([stem]);
    }
  });
});
