import { noteCloudInitChange } from './cloud-init.ts';
import { isRunning, type SimGuest } from './guest.ts';
import { NIC_KEY } from './network.ts';
import { parseProperties, splitList } from './property-string.ts';
import { DISK_KEY, ownerOfVolume, parseDisk } from './volumes.ts';

/** A new value, or `null` for a deletion. */
export type Change = string | number | null;

const ALWAYS_LIVE = {
  qemu: new RegExp(
    '^(description|hookscript|lock|migrate_downtime|migrate_speed|name|onboot|protection|shares|startup|tags|' +
      'vmstatestorage|balloon|cpulimit|cpuunits|ci[a-z]+|ipconfig\\d+|nameserver|searchdomain|sshkeys|unused\\d+)$',
  ),
  lxc: /^(description|onboot|startup|protection|hostname|hookscript|cores|tags|lock|memory|swap|cpulimit|cpuunits|(net|unused)\d+)$/,
};

function appliesLive(guest: SimGuest, key: string, change: Change): boolean {
  const old = guest.config[key];
  if (ALWAYS_LIVE[guest.kind].test(key)) return true;
  if (guest.kind === 'lxc') return /^mp\d+$/.test(key) && old === undefined;
  const setting = String(guest.config.hotplug ?? '1');
  const hotplug = setting === '1' ? ['network', 'disk', 'usb'] : splitList(setting);
  if (NIC_KEY.test(key)) return hotplug.includes('network');
  if (key === 'memory') return hotplug.includes('memory');
  if (key === 'vcpus') return hotplug.includes('cpu');
  if (key === 'tablet') return hotplug.includes('usb');
  if (!DISK_KEY.test(key)) return false;
  if (old === undefined || change === null) return /^(scsi|virtio)\d/.test(key) && hotplug.includes('disk');
  const [before, after] = [parseProperties(old, 'file'), parseProperties(change, 'file')];
  if (before.media === 'cdrom') return after.media === 'cdrom';
  return ['aio', 'cache', 'discard', 'iothread', 'queues', 'ro', 'ssd'].every((name) => before[name] === after[name]);
}

/** Applies the change now if the guest allows that, and otherwise leaves it pending. */
export function changeConfig(guest: SimGuest, key: string, change: Change, destroyVolume = false): void {
  delete guest.pending[key];
  if (change === null) leaveBootOrder(guest, key);
  if (String(change ?? undefined) === String(guest.config[key])) return;
  if (isRunning(guest) && !appliesLive(guest, key, change)) {
    guest.pending[key] = change;
    return;
  }
  if (isRunning(guest)) noteCloudInitChange(guest, key, change);
  commit(guest, key, change, destroyVolume);
}

function leaveBootOrder(guest: SimGuest, key: string): void {
  const order = splitList(parseProperties(guest.pending.boot ?? guest.config.boot ?? '', 'legacy').order ?? '');
  const rest = order.filter((device) => device !== key);
  if (rest.length < order.length) changeConfig(guest, 'boot', rest.length > 0 ? `order=${rest.join(';')}` : ' ');
}

export function applyPending(guest: SimGuest): void {
  for (const [key, change] of Object.entries(guest.pending)) commit(guest, key, change, false);
  guest.pending = {};
}

function commit(guest: SimGuest, key: string, change: Change, destroyVolume: boolean): void {
  const { config } = guest;
  const old = config[key];
  if (change === null) delete config[key];
  else config[key] = change;
  if (!DISK_KEY.test(key) || key.startsWith('unused')) return;

  const attached = change === null ? undefined : parseDisk(key, change).volid;
  for (const [other, value] of Object.entries(config)) {
    if (other.startsWith('unused') && value === attached) delete config[other];
  }
  const replaced = old === undefined ? undefined : parseDisk(key, old);
  if (!replaced?.storage || replaced.role !== 'disk' || replaced.volid === attached || destroyVolume) return;
  keepAsUnused(guest, replaced.volid, replaced.size);
}

/** A volume that another guest owns is dropped, and does not become an unused disk. */
export function keepAsUnused(guest: SimGuest, volid: string, size: number): void {
  if (ownerOfVolume(volid) !== guest.vmid) return;
  let index = 0;
  while (`unused${index}` in guest.config) index++;
  guest.config[`unused${index}`] = volid;
  guest.detachedSizes[volid] = size;
}
