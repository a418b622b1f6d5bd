import { fail, forbid, rejectParams } from '../common/errors.ts';
import type { Caller } from '../model/access.ts';
import type { Change } from '../model/config-change.ts';
import { requestedGib } from '../model/config-values.ts';
import type { SimGuest } from '../model/guest.ts';
import { checkVolumeAccess, contentOf } from '../model/inventory.ts';
import { checkDeviceAccess } from '../model/mappings.ts';
import { bridgePaths, NIC_KEY, parseNic } from '../model/network.ts';
import { parseProperties } from '../model/property-string.ts';
import { DISK_KEY, type Disk, ownerOfVolume, parseDisk } from '../model/volumes.ts';

/** Key patterns, each with the `VM.` privileges of which one is needed. */
type Rights = [keys: RegExp, ...anyOf: string[]][];

/** Only root may change a key that is not listed here. */
const VM_RIGHTS: Rights = [
  [/^(cores|cpu|cpulimit|cpuunits|numa\d*|smp|sockets|vcpus)$/, 'Config.CPU'],
  [/^(memory|balloon|shares|allow-ksm)$/, 'Config.Memory'],
  [
    /^(acpi|hotplug|kvm|machine|scsihw|smbios1|tablet|vga|watchdog|(audio|rng|serial|usb|hostpci)\d+)$/,
    'Config.HWType',
  ],
  [/^(agent|autostart|bios|description|keyboard|localtime|migrate_\w+|name|onboot|ostype)$/, 'Config.Options'],
  [/^(protection|reboot|startdate|startup|tags|tdf|template)$/, 'Config.Options'],
  [/^(ci[a-z]+|ipconfig\d+|nameserver|searchdomain|sshkeys)$/, 'Config.Cloudinit', 'Config.Network'],
  [/^(boot|bootdisk|vmstatestorage|virtiofs\d)$/, 'Config.Disk'],
  [/^freeze$/, 'PowerMgmt'],
  [NIC_KEY, 'Config.Network'],
  [DISK_KEY, 'Config.Disk'],
];

const CONTAINER_RIGHTS: Rights = [
  [/^(cores|cpulimit|cpuunits)$/, 'Config.CPU'],
  [/^(memory|swap)$/, 'Config.Memory'],
  [/^(net\d+|hostname|nameserver|searchdomain)$/, 'Config.Network'],
  [/^(rootfs|mp\d+)$/, 'Config.Disk'],
  [/^features$/, 'Allocate'],
  [/^/, 'Config.Options'],
];

/** `pool` is the pool that a new guest will join. Rights on that pool count too. */
export function checkMayChange(caller: Caller, guest: SimGuest, key: string, change: Change, pool?: string): void {
  if (DISK_KEY.test(key) && change !== null) checkDiskSource(caller, guest, parseDisk(key, change));
  if (caller.isRoot) return;
  const { kind, vmid, config } = guest;
  if (kind === 'qemu') checkVmRootOnly(key, change);
  else checkContainerRootOnly(guest, key, change);

  const value = change ?? config[key];
  const disk = DISK_KEY.test(key) && value !== undefined ? parseDisk(key, value) : undefined;
  const rights = (kind === 'qemu' ? VM_RIGHTS : CONTAINER_RIGHTS).find(([keys]) => keys.test(key));
  const [, ...anyOf] = rights ?? fail(`only root can set '${key}' config`);
  const removable = disk?.role === 'cdrom' || disk?.role === 'cloudinit';
  const privileges = (removable ? ['Config.CDROM'] : anyOf).map((name) => `VM.${name}`);
  if (!pool || !caller.can(`/pool/${pool}`, ...privileges)) caller.need(`/vms/${vmid}`, ...privileges);

  for (const device of kind === 'qemu' ? [config[key], change] : [])
    checkDeviceAccess(caller, key, device ?? undefined);
  if (kind === 'qemu' && key === 'startup') caller.need('/', 'Sys.Modify');
  for (const nic of NIC_KEY.test(key) ? [config[key], change] : []) {
    for (const path of nic ? bridgePaths(parseNic(kind, nic)) : []) caller.need(path, 'SDN.Use');
  }
}

/** Checks that the caller may read the disk line's source and write to its storage. */
function checkDiskSource(caller: Caller, { kind, vmid }: SimGuest, { key, volid, storage, role, options }: Disk): void {
  const from = options['import-from'];
  const reject = (why: string) => rejectParams({ [key]: why });
  if (from && requestedGib(volid) !== 0)
    reject("'import-from' requires special syntax - use <storage ID>:0,import-from=<source>");
  if (!storage) return;
  if (requestedGib(volid) !== undefined || volid.endsWith(':cloudinit')) {
    caller.need(`/storage/${storage}`, 'Datastore.AllocateSpace');
  } else {
    if (contentOf(volid) === 'iso' && role !== 'cdrom') reject("explicit 'media=cdrom' is required for iso images");
    checkVolumeAccess(caller, volid, vmid);
    if (kind === 'qemu' && !['images', 'iso'].includes(contentOf(volid)))
      reject("content type needs to be 'images' or 'iso'");
  }
  if (!from) return;
  if (!['images', 'import'].includes(contentOf(from))) {
    reject(`${from} has wrong type '${contentOf(from)}' - needs to be 'images' or 'import'`);
  }
  const owner = ownerOfVolume(from);
  if (owner) caller.need(`/vms/${owner}`, 'VM.Clone');
  else checkVolumeAccess(caller, from, vmid);
}

function checkVmRootOnly(key: string, change: Change): void {
  const value = String(change ?? '');
  if (DISK_KEY.test(key) && parseDisk(key, value).volid.startsWith('/'))
    fail('Only root can pass arbitrary filesystem paths.');
  if (/^serial\d+$/.test(key) && value && value !== 'socket')
    fail(`only root can set '${key}' config for real devices`);
}

function checkContainerRootOnly({ config }: SimGuest, key: string, change: Change): void {
  const rootOnly = (what: string) => forbid(`${what} is only allowed for root@pam`);
  if (key === 'hookscript') rootOnly('changing the hookscript');
  if (/^dev\d+$/.test(key)) rootOnly('configuring device passthrough');
  if (DISK_KEY.test(key) && change !== null) {
    const { volid } = parseDisk(key, change);
    if (volid.startsWith('/')) rootOnly(`mount point type ${volid.startsWith('/dev/') ? 'device' : 'bind'}`);
  }
  if (key !== 'features') return;
  if (!Number(config.unprivileged)) rootOnly('changing feature flags for privileged container');
  const [before, after] = [parseProperties(config.features), parseProperties(change ?? '')];
  if (Object.keys({ ...before, ...after }).some((name) => name !== 'nesting' && before[name] !== after[name])) {
    rootOnly('changing feature flags (except nesting)');
  }
}
