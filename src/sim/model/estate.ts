import { DAY } from '../common/clock.ts';
import type { Cluster } from './cluster.ts';
import { type GuestConfig, type GuestKind, type GuestState, newGuest, type SimGuest } from './guest.ts';
import { newNode } from './node.ts';
import { newStorage, type StorageSpec } from './storage.ts';
import { asBase, newVolumeId } from './volumes.ts';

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

export function addNodes(cluster: Cluster, names: string[]): void {
  for (const name of names)
    cluster.nodes.set(name, newNode(name, cluster.nodes.size + 1, cluster.now(), cluster.version));
}

export function addStorages(cluster: Cluster, specs: StorageSpec[]): void {
  for (const spec of specs) cluster.storages.set(spec.id, newStorage(spec));
}
