import { DAY } from '../common/clock.ts';
import { addBackup, addVolume, type VolumeSpec } from '../model/archives.ts';
import type { Cluster } from '../model/cluster.ts';
import { addGuest, addNodes, addStorages, type GuestSpec } from '../model/estate.ts';
import type { SimGuest } from '../model/guest.ts';
import { offerKernel } from '../model/packages.ts';
import { GIB, MIB } from '../model/property-string.ts';
import { addSnapshot } from '../model/snapshots.ts';
import { addHomelabFirewalls } from './firewalls.ts';

const MEDIA_NOTES = `# Jellyfin

<div align='center'><a href='https://media.example.test:8096' target='_blank'>Open the library</a></div>

| Mount | From | Who else writes to it |
|---|---|---|
| /media | files (150) | the scanner, at 03:00 |
| /photos | /tank/photos | nobody: read-only |

## Deutsch
Vor größeren Änderungen bitte einen Schnappschuss machen. Die Grafikkarte wird für das Umkodieren gebraucht; ohne sie liegt die Last bei 100 %.

## Français
Ne pas éteindre le dimanche soir : les enfants regardent un film. Les sous-titres sont dans « /media/à trier ».

## 日本語
再起動の前に、録画が終わっていることを確認してください。字幕のフォントは手動で入れました。

## Русский
После обновления ядра проверьте права на /dev/dri/renderD128.

## العربية
لا تحذف مجلد الصور، فهو النسخة الوحيدة.

## Log 🎬
${Array.from({ length: 24 }, (_, week) => `- Week ${week + 1}: library rescanned, cache emptied; "transcodes" was at ${40 + 2 * week}% & growing`).join('\n')}`;

/** A VM that boots through UEFI has its variables in disk 0. */
function uefi(vmid: number, size: string): GuestSpec['config'] {
  return {
    bios: 'ovmf',
    efidisk0: `local-zfs:vm-${vmid}-disk-0,efitype=4m,pre-enrolled-keys=1,size=1M`,
    scsi0: `local-zfs:vm-${vmid}-disk-1,discard=on,iothread=1,size=${size},ssd=1`,
  };
}

const GUESTS: Omit<GuestSpec, 'node'>[] = [
  {
    vmid: 100,
    name: 'router',
    state: 'running',
    config: {
      ostype: 'other',
      agent: undefined,
      balloon: 0,
      onboot: 1,
      protection: 1,
      startup: 'order=1,up=60',
      net1: 'e1000=02:00:00:01:00:01,bridge=vmbr1,queues=2',
      ide2: 'none,media=cdrom',
      description: 'The whole house is offline while this is down.',
    },
  },
  {
    vmid: 101,
    name: 'pihole',
    kind: 'lxc',
    state: 'running',
    config: {
      onboot: 1,
      startup: 'order=2',
      features: 'keyctl=1,nesting=1',
      tags: 'adblock;community-script',
      nameserver: '192.0.2.1',
      net0: 'name=eth0,bridge=vmbr0,gw=192.0.2.1,hwaddr=02:00:00:01:01:00,ip=192.0.2.2/24,ip6=auto,type=veth',
    },
  },
  {
    vmid: 102,
    name: 'haos12.4',
    state: 'running',
    config: {
      ...uefi(102, '32G'),
      onboot: 1,
      localtime: 1,
      tablet: 0,
      memory: '4096',
      scsihw: 'virtio-scsi-pci',
      tags: 'smarthome',
      usb0: 'host=10c4:ea60',
      usb1: 'host=1-4.2,usb3=1',
    },
  },
  {
    vmid: 103,
    name: 'jellyfin',
    kind: 'lxc',
    state: 'running',
    config: {
      cores: 4,
      memory: 4096,
      onboot: 1,
      ostype: 'ubuntu',
      tags: 'media',
      description: MEDIA_NOTES,
      dev0: '/dev/dri/renderD128,gid=104',
      mp0: '/tank/subvol-150-disk-0/srv/media,mp=/media',
      mp1: '/tank/photos,mp=/photos,ro=1',
    },
  },
  {
    vmid: 104,
    name: 'docker',
    kind: 'lxc',
    state: 'running',
    config: {
      // No limit on cores, and privileged.
      cores: undefined,
      unprivileged: undefined,
      memory: 8192,
      swap: 0,
      onboot: 1,
      features: 'mount=nfs;cifs,nesting=1',
      lxc: [
        'lxc.apparmor.profile: unconfined',
        'lxc.cgroup2.devices.allow: c 10:200 rwm',
        'lxc.cgroup2.devices.allow: c 188:* rwm',
        'lxc.mount.entry: /dev/net/tun dev/net/tun none bind,create=file',
      ].join('\n'),
      mp0: 'tank:subvol-104-disk-0,mp=/var/lib/docker,backup=1,size=200G',
    },
  },
  {
    vmid: 105,
    name: 'gaming',
    os: 'windows',
    state: 'running',
    config: {
      ...uefi(105, '500G'),
      args: '-cpu host,kvm=off,hv_vendor_id=homelab',
      balloon: 0,
      cores: 8,
      cpu: 'host,hidden=1,flags=+pcid;+aes',
      hookscript: 'local:snippets/gpu-hook.sh',
      hostpci0: '0000:01:00,pcie=1,x-vga=1',
      machine: 'pc-q35-8.1',
      memory: '16384',
      scsi1: '/dev/disk/by-id/ata-SIM_SSD_2000_S0001,backup=0,size=1953514584K',
      tpmstate0: 'local-zfs:vm-105-disk-2,size=4M,version=v2.0',
      usb0: 'host=046d:c52b',
      vga: 'none',
    },
  },
  {
    vmid: 106,
    name: 'Win10-Steuer',
    os: 'windows',
    config: {
      ostype: 'win10',
      machine: 'pc-i440fx-7.2',
      memory: '4096',
      boot: 'cdn',
      bootdisk: 'sata0',
      scsi0: undefined,
      scsihw: undefined,
      sata0: 'local-zfs:vm-106-disk-0,cache=writeback,size=64G',
      ide2: 'local:iso/virtio-win-0.1.240.iso,media=cdrom,size=612812K',
      unused0: 'tank:vm-106-disk-0',
      description: 'Nur für die Steuererklärung. Nicht löschen!',
    },
  },
  {
    vmid: 107,
    name: 'dev-desktop',
    config: {
      agent: 'enabled=1,fstrim_cloned_disks=1',
      audio0: 'device=ich9-intel-hda,driver=spice',
      vga: 'qxl,memory=32',
      usb0: 'spice',
      lock: 'suspended',
      runningcpu: 'kvm64,enforce,+kvm_pv_eoi,+kvm_pv_unhalt,+lahf_lm,+sep',
      runningmachine: 'pc-i440fx-9.2+pve1',
      vmstate: 'local-zfs:vm-107-state-suspend-2025-11-02',
    },
  },
  {
    vmid: 108,
    name: 'test',
    kind: 'lxc',
    config: { ostype: 'alpine', net0: undefined, lxc: 'lxc.idmap: u 0 200000 65536\nlxc.idmap: g 0 200000 65536' },
  },
  { vmid: 109, name: 'test', config: { ide2: 'local:iso/debian-12-netinst.iso,media=cdrom,size=632M' } },
  { vmid: 110, name: 'nextcloud', state: 'running', config: { onboot: 1, tags: 'prod', balloon: 1024 } },
  {
    vmid: 150,
    name: 'files',
    kind: 'lxc',
    state: 'running',
    storage: 'tank',
    config: { onboot: 1, tags: 'media', rootfs: 'tank:subvol-150-disk-0,acl=1,size=4T' },
  },
  {
    vmid: 9000,
    name: 'tpl-deb',
    template: true,
    config: { ide2: 'local-zfs:vm-9000-cloudinit,media=cdrom', ipconfig0: 'ip=dhcp', serial0: 'socket' },
  },
  { vmid: 9100, name: 'tpl-ct', kind: 'lxc', template: true },
];

const VOLUMES: VolumeSpec[] = [
  { volid: 'local:iso/debian-12-netinst.iso', size: 632 * MIB },
  { volid: 'local:iso/virtio-win-0.1.240.iso', size: 598 * MIB },
  { volid: 'local:iso/Win11_23H2_German_x64 (1).iso', size: 6 * GIB },
  { volid: 'local:vztmpl/debian-12-standard_12.7-1_amd64.tar.zst', size: 120 * MIB },
  { volid: 'local:import/debian-12-genericcloud-amd64.qcow2', size: 330 * MIB, virtualSize: 3 * GIB },
  { volid: 'local:snippets/gpu-hook.sh', size: 412 },
  // Its VM was removed while the pool was not imported.
  { volid: 'tank:vm-199-disk-0', size: 32 * GIB },
];

function addHardware(cluster: Cluster): void {
  addNodes(cluster, ['oak']);
  cluster.standalone = true;
  const oak = cluster.node('oak');
  Object.assign(oak, { timezone: 'Europe/Berlin', memoryTotal: 64 * GIB, memoryUsed: 46 * GIB });
  Object.assign(oak, { hasCeph: false, cephMonitor: false, cephOsds: [] });
  for (const disk of oak.disks) disk.used = 'ZFS';
  oak.devices.push('/dev/dri/renderD128');
  oak.network.push(
    { iface: 'enp3s0', type: 'eth', method: 'manual', exists: 1 },
    { iface: 'vmbr1', type: 'bridge', method: 'manual', autostart: 1, bridge_ports: 'enp3s0', comments: 'WAN\n' },
  );
  oak.updates.push({ Package: 'openssl', OldVersion: '3.0.16-1~deb12u1', Version: '3.0.17-1~deb12u2' });
  offerKernel(oak, '6.8.12-16');
  cluster.tasks.addPast({ node: 'oak', type: 'aptupdate', hoursAgo: 9 });
  addStorages(cluster, [
    { id: 'local', type: 'dir', content: ['iso', 'vztmpl', 'backup', 'import', 'snippets'], usedBytes: 60 * GIB },
    { id: 'local-zfs', type: 'zfspool', usedBytes: 610 * GIB },
    { id: 'tank', type: 'zfspool', backing: 'tank', path: '/tank', totalBytes: 7400 * GIB, usedBytes: 4100 * GIB },
    { id: 'usb-backup', type: 'dir', content: ['backup'], retention: 'keep-last=2', totalBytes: 1800 * GIB },
    { id: 'old-nas', type: 'cifs', content: ['backup', 'iso'], disabled: true },
  ]);
}

function addHistory(cluster: Cluster, guest: (vmid: number) => SimGuest): void {
  addSnapshot(cluster, guest(102), 'vor_Update', 'Läuft stabil, Zigbee geht').time -= (200 * DAY) / 1000;
  addSnapshot(cluster, guest(110), 'pre-upgrade');
  const saved = [100, 101, 102, 103, 104, 110];
  const job = { type: 'vzdump', enabled: 1, schedule: 'sun 01:00', mode: 'snapshot', compress: 'zstd' };
  cluster.backupJobs.set('backup-weekly', { ...job, storage: 'usb-backup', vmid: saved.join() });
  for (const vmid of saved)
    for (const daysAgo of [9, 2]) addBackup(cluster, guest(vmid), { vmid, storage: 'usb-backup', daysAgo });
  addBackup(cluster, guest(105), { vmid: 105, storage: 'usb-backup', daysAgo: 140, protected: true });
}

/** One node in no cluster, grown over years by one person. */
export function buildHomelab(cluster: Cluster): void {
  addHardware(cluster);
  for (const spec of GUESTS) addGuest(cluster, { node: 'oak', storage: 'local-zfs', ...spec });
  for (const spec of VOLUMES) addVolume(cluster, spec, 'oak');
  const guest = (vmid: number): SimGuest => cluster.guestById(vmid);
  guest(100).agent.installed = false;
  guest(102).mounts = [
    { mountpoint: '/', type: 'erofs', size: 220 * MIB, use: 1 },
    { mountpoint: '/mnt/data', type: 'ext4', size: 31 * GIB, use: 0.35 },
  ];
  guest(106).detachedSizes['tank:vm-106-disk-0'] = 32 * GIB;
  guest(104).extraInterfaces.push({ name: 'docker0', addresses: ['172.17.0.1/16'] });
  guest(110).pending.memory = '4096';
  addHomelabFirewalls(cluster);
  addHistory(cluster, guest);
}
