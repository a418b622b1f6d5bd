import { decimal, flag, integer, oneOf, type Param, type Params, storageParam, text } from '../api/params.ts';
import type { GuestKind } from '../model/guest.ts';
import { NIC_MODELS } from '../model/network.ts';

function words(list: string): string[] {
  return list.split(' ');
}

function each(names: string, param: Param): Params {
  return Object.fromEntries(words(names).map((name) => [name, param]));
}

function properties(keys: string): Param {
  return text({ keys: words(keys) });
}

const THROTTLES = ['bps', 'mbps', 'iops'].flatMap((unit) =>
  ['', '_rd', '_wr'].flatMap((way) => ['', '_max', '_length', '_max_length'].map((limit) => unit + way + limit)),
);

const drive = properties(
  'file volume aio backup cache detect_zeroes discard format import-from iothread media model product queues ' +
    `replicate rerror ro scsiblock serial shared size snapshot ssd vendor werror wwn ${THROTTLES.join(' ')}`,
);

const COMMON: Params = {
  ...each('onboot protection template', flag()),
  ...each('hookscript nameserver searchdomain startup unused[n]', text()),
  description: text({ maxLength: 8192 }),
  tags: text({ format: 'pve-tag-list' }),
};

const VM: Params = {
  ...COMMON,
  ...each('acpi autostart ciupgrade freeze keephugepages kvm localtime numa reboot tablet tdf', flag()),
  ...each('cores smp sockets vcpus', integer({ minimum: 1 })),
  ...each('balloon migrate_speed shares', integer({ minimum: 0 })),
  ...each('ide[n] sata[n] scsi[n] virtio[n]', drive),
  ...each(
    'affinity amd-sev args audio0 boot bootdisk cicustom cipassword ciuser cpu efidisk0 hostpci[n] hotplug ivshmem ' +
      'keyboard machine numa[n] parallel[n] rng0 serial[n] smbios1 spice_enhancements startdate tpmstate0 usb[n] vga ' +
      'virtiofs[n] vmgenid watchdog',
    text(),
  ),
  agent: properties('enabled freeze-fs-on-backup fstrim_cloned_disks type'),
  'allow-ksm': flag({ since: 9 }),
  arch: oneOf('x86_64', 'aarch64'),
  bios: oneOf('seabios', 'ovmf'),
  citype: oneOf('configdrive2', 'nocloud', 'opennebula'),
  cpulimit: decimal({ minimum: 0, maximum: 128 }),
  cpuunits: integer({ minimum: 1, maximum: 262_144 }),
  hugepages: oneOf('any', '2', '1024'),
  'ipconfig[n]': properties('ip gw ip6 gw6'),
  lock: oneOf(...words('backup clone create migrate rollback snapshot snapshot-delete suspending suspended')),
  memory: text({ keys: ['current'], pattern: '(current=)?\\d+' }),
  migrate_downtime: decimal({ minimum: 0 }),
  name: text({ format: 'dns-name' }),
  'net[n]': properties(`model bridge firewall link_down macaddr mtu queues rate tag trunks ${NIC_MODELS.join(' ')}`),
  ostype: oneOf(...words('other wxp w2k w2k3 w2k8 wvista win7 win8 win10 win11 l24 l26 solaris')),
  scsihw: oneOf(...words('lsi lsi53c810 virtio-scsi-pci virtio-scsi-single megasas pvscsi')),
  sshkeys: text({ format: 'urlencoded' }),
  vmstatestorage: storageParam,
};

const MOUNT_KEYS = 'volume acl mountoptions quota replicate ro shared size';

const CONTAINER: Params = {
  ...COMMON,
  ...each('console debug unprivileged', flag()),
  ...each('dev[n] timezone', text()),
  ...each('entrypoint env', text({ since: 9 })),
  arch: oneOf(...words('amd64 i386 arm64 armhf riscv32 riscv64')),
  cmode: oneOf('shell', 'console', 'tty'),
  cores: integer({ minimum: 1, maximum: 8192 }),
  cpulimit: decimal({ minimum: 0, maximum: 8192 }),
  cpuunits: integer({ minimum: 0, maximum: 500_000 }),
  features: properties('nesting force_rw_sys fuse keyctl mknod mount'),
  hostname: text({ format: 'dns-name', maxLength: 255 }),
  lock: oneOf(...words('backup create destroyed disk fstrim migrate mounted rollback snapshot snapshot-delete')),
  memory: integer({ minimum: 16 }),
  'mp[n]': properties(`${MOUNT_KEYS} backup mp`),
  'net[n]': properties('name bridge firewall gw gw6 host-managed hwaddr ip ip6 link_down mtu rate tag trunks type'),
  ostype: oneOf(...words('debian devuan ubuntu centos fedora opensuse archlinux alpine gentoo nixos unmanaged')),
  rootfs: properties(MOUNT_KEYS),
  swap: integer({ minimum: 0 }),
  tty: integer({ minimum: 0, maximum: 6 }),
};

export const CONFIG_KEYS: Record<GuestKind, Params> = { qemu: VM, lxc: CONTAINER };
