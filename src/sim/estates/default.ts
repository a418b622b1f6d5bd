import { addBackup, addVolume, type VolumeSpec } from '../model/archives.ts';
import type { Cluster } from '../model/cluster.ts';
import { addGuest, addNodes, addStorages, type GuestSpec } from '../model/estate.ts';
import { GIB, MIB } from '../model/property-string.ts';
import type { StorageSpec } from '../model/storage.ts';

const DEFAULT_GUESTS: GuestSpec[] = [
  {
    vmid: 9000,
    name: 'tpl-deb',
    node: 'oak',
    template: true,
    config: { ide2: 'local-lvm:vm-9000-cloudinit,media=cdrom', ipconfig0: 'ip=dhcp' },
  },
  { vmid: 9100, name: 'tpl-ct', node: 'oak', kind: 'lxc', template: true },
  {
    vmid: 120,
    name: 'web-a',
    node: 'oak',
    state: 'running',
    config: { tags: 'prod;web', net0: 'virtio=02:00:00:00:01:20,bridge=vmbr0,firewall=1,mtu=1400' },
  },
  { vmid: 130, name: 'db-a', node: 'ash', state: 'running', storage: 'ceph', config: { tags: 'db;prod' } },
  { vmid: 210, name: 'dns-a', node: 'elm', kind: 'lxc', state: 'running' },
];

const DEFAULT_IMAGES: VolumeSpec[] = [
  { volid: 'local:iso/debian-12-netinst.iso', size: 632 * MIB },
  { volid: 'local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst', size: 120 * MIB },
  { volid: 'local:import/debian-12-genericcloud-amd64.qcow2', size: 330 * MIB, virtualSize: 3 * GIB },
];

function defaultStorages(): StorageSpec[] {
  return [
    {
      id: 'local',
      type: 'dir',
      content: ['iso', 'vztmpl', 'backup', 'import'],
      totalBytes: 96 * GIB,
      usedBytes: 12 * GIB,
    },
    { id: 'local-lvm', type: 'lvmthin' },
    { id: 'local-zfs', type: 'zfspool', nodes: ['oak', 'elm'] },
    { id: 'ceph', type: 'rbd', totalBytes: 4096 * GIB },
    { id: 'nas', type: 'nfs', content: ['images', 'rootdir', 'backup', 'iso'], totalBytes: 8192 * GIB },
  ];
}

/** Three alike nodes and a few tidy guests. */
export function buildDefault(cluster: Cluster): void {
  addNodes(cluster, ['oak', 'elm', 'ash']);
  addStorages(cluster, defaultStorages());
  cluster.pools.add('lab');
  for (const spec of DEFAULT_GUESTS) addGuest(cluster, spec);
  for (const daysAgo of [3, 2, 1]) addBackup(cluster, cluster.guestById(120), { vmid: 120, storage: 'nas', daysAgo });
  for (const spec of DEFAULT_IMAGES) addVolume(cluster, spec, 'oak');
}
