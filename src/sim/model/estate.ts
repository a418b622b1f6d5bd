import { DAY } from '../common/clock.ts';
import { addBackup, addVolume, type VolumeSpec } from './archives.ts';
import type { Cluster } from './cluster.ts';
import { type GuestConfig, type GuestKind, type GuestState, newGuest, type SimGuest } from './guest.ts';
import { newNode } from './node.ts';
import { GIB, MIB } from './property-string.ts';
import { newStorage, type StorageSpec } from './storage.ts';
import { asBase, newVolumeId } from './volumes.ts';

const NODE_NAMES = ['oak', 'elm', 'ash'];
const FIRST_EXTRA_VMID = 10_000;

export interface GuestSpec {
  vmid: number;
  name: string;
  node: string;
  /** Default `qemu`. */
  kind?: GuestKind;
  template?: boolean;
  /** Default `stopped`. */
  state?: GuestState;
  /** Default `local-lvm`. */
  storage?: string;
  pool?: string;
  ha?: boolean;
  os?: SimGuest['os'];
  /** Merged over the defaults; `undefined` removes a key. */
  config?: Record<string, string | number | undefined>;
}

/** Adds a guest as if it had existed for a long time: booted, and listed in `/cluster/resources`. */
export function addGuest(cluster: Cluster, spec: GuestSpec): SimGuest {
  const { vmid, node, kind = 'qemu', state = 'stopped', pool, ha, os = 'linux' } = spec;
  if (cluster.guests.has(vmid)) throw new Error(`guest ${vmid} already exists`);
  const config = defaultConfig(cluster, kind, spec);
  for (const [key, value] of Object.entries(spec.config ?? {})) {
    if (value === undefined) delete config[key];
    else config[key] = value;
  }
  const guest = { ...newGuest(vmid, kind, node, config, cluster.now() - 3 * DAY), state, pool, ha, os, createdAt: 0 };
  if (!spec.template) guest.lease = cluster.nextLease();
  if (pool) cluster.pools.add(pool);
  if (cluster.node(node).online) cluster.status.publish(guest, cluster.now());
  cluster.guests.set(vmid, guest);
  return guest;
}

function defaultConfig(cluster: Cluster, kind: GuestKind, spec: GuestSpec): GuestConfig {
  const { vmid, name, template } = spec;
  const storage = cluster.storage(spec.storage ?? 'local-lvm');
  const request = { kind, vmid, config: {}, format: kind === 'qemu' ? 'qcow2' : 'raw' };
  const volume = newVolumeId(storage, request);
  const disk = template ? asBase(volume) : volume;
  if (kind === 'lxc') {
    return {
      hostname: name,
      arch: 'amd64',
      ostype: 'debian',
      cores: 1,
      memory: 512,
      swap: 512,
      unprivileged: 1,
      rootfs: `${disk},size=8G`,
      net0: `name=eth0,bridge=vmbr0,hwaddr=${cluster.random.mac()},ip=dhcp,type=veth`,
      ...(template && { template: 1 }),
    };
  }
  return {
    name,
    ostype: spec.os === 'windows' ? 'win11' : 'l26',
    agent: '1',
    cores: 2,
    memory: '2048',
    boot: 'order=scsi0',
    scsihw: 'virtio-scsi-single',
    scsi0: `${disk},size=20G`,
    net0: `virtio=${cluster.random.mac()},bridge=vmbr0`,
    smbios1: `uuid=${cluster.random.uuid()}`,
    vmgenid: cluster.random.uuid(),
    ...(template && { template: 1 }),
  };
}

export function buildEstate(cluster: Cluster, extraGuests: number): void {
  for (const [index, name] of NODE_NAMES.entries()) {
    cluster.nodes.set(name, newNode(name, index + 1, cluster.now()));
  }
  for (const spec of defaultStorages()) cluster.storages.set(spec.id, newStorage(spec));
  cluster.pools.add('lab');
  for (const spec of DEFAULT_GUESTS) addGuest(cluster, spec);
  const web = cluster.guest({ kind: 'qemu', node: 'oak', vmid: 120 });
  for (const daysAgo of [3, 2, 1]) addBackup(cluster, web, { vmid: web.vmid, storage: 'nas', daysAgo });
  for (const spec of DEFAULT_IMAGES) addVolume(cluster, spec, 'oak');
  for (let index = 0; index < extraGuests; index++) {
    const vmid = FIRST_EXTRA_VMID + index;
    addGuest(cluster, {
      vmid,
      name: `guest-${vmid}`,
      node: NODE_NAMES[index % NODE_NAMES.length] ?? 'oak',
      kind: index % 4 === 3 ? 'lxc' : 'qemu',
      state: index % 5 === 4 ? 'stopped' : 'running',
    });
  }
}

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
