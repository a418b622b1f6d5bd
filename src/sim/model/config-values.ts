import { percentDecode } from '../common/decode.ts';
import { fail, rejectParams } from '../common/errors.ts';
import { logTransfer } from './clone.ts';
import type { Cluster } from './cluster.ts';
import type { Change } from './config-change.ts';
import { configWithPending, type GuestKind, type SimGuest } from './guest.ts';
import { dropFile, findVolume } from './inventory.ts';
import type { Waiter } from './locks.ts';
import { NIC_KEY, parseNic, printNic } from './network.ts';
import { GIB, MIB, printSize, splitList } from './property-string.ts';
import { checkEnabled, checkShown, formatsOf, holdsFiles, noteOrigin, type SimStorage } from './storage.ts';
import { DISK_KEY, type Disk, newVolumeId, ownerOfVolume, parseDisk, printDisk } from './volumes.ts';

const SSH_KEY = /^(?:.*\s)?(?:ssh|ecdsa|sk)-\S+ AAAA[A-Za-z0-9+/]+=*(?:\s.*)?$/;
/** These disks have a fixed size, whatever size is requested. */
const FIXED_SIZES: Record<string, number> = { efidisk0: 4 * MIB, tpmstate0: 4 * MIB };

export function checkSshKeys(keys: Change | undefined, encoded: boolean): void {
  const text = String(keys ?? '');
  const lines = (encoded ? percentDecode(text) : text).split('\n');
  if (lines.some((line) => /^\s*[^\s#]/.test(line) && !SSH_KEY.test(line))) fail('SSH public key validation error');
}

export function checkHoldsDisks({ id, content }: SimStorage, kind: GuestKind): void {
  if (content.includes(kind === 'qemu' ? 'images' : 'rootdir')) return;
  rejectParams({
    storage: `storage '${id}' does not support ${kind === 'qemu' ? 'vm images' : 'container directories'}`,
  });
}

/** The GiB of `STORAGE:GIB`, which asks for a new volume. */
export function requestedGib(volid: string): number | undefined {
  const amount = /^[^:]+:(\d+(?:\.\d+)?)$/.exec(volid)?.[1];
  return amount === undefined ? undefined : Number(amount);
}

/** The value as Proxmox stores it, which may mean allocating a volume. */
export async function storedValue(
  cluster: Cluster,
  guest: SimGuest,
  key: string,
  value: Change,
  waiter: Waiter,
): Promise<Change> {
  if (typeof value !== 'string') return value;
  if (key === 'tags') return [...new Set(splitList(value.toLowerCase()))].sort().join(';') || null;
  if (key === 'description') return value.trimEnd() || null;
  if (NIC_KEY.test(key)) {
    const nic = parseNic(guest.kind, value);
    return printNic(guest.kind, nic, nic.mac ?? cluster.random.mac());
  }
  if (!DISK_KEY.test(key)) return value;
  const disk = parseDisk(key, value);
  if (!disk.storage) return printDisk(disk.volid, disk.options);
  const storage = checkEnabled(cluster.storage(disk.storage), guest.node);
  const isNew = requestedGib(disk.volid) !== undefined || disk.volid.endsWith(':cloudinit');
  return isNew ? allocateDisk(cluster, guest, disk, storage, waiter) : attach(cluster, guest, disk, storage);
}

function attach(cluster: Cluster, guest: SimGuest, { volid, role, options }: Disk, storage: SimStorage): string {
  checkShown(storage, volid, guest.node, cluster.now());
  const { name, size } = findVolume(cluster, volid, guest.node) ?? fail(`volume ${volid} does not exist`);
  if (ownerOfVolume(volid) === guest.vmid) {
    // From now on the volume is listed through its owner's config.
    dropFile(storage, name, guest.node);
    guest.detachedSizes[volid] = size;
  }
  return printDisk(volid, role === 'disk' || role === 'cdrom' ? { ...options, size: printSize(size) } : options);
}

async function allocateDisk(
  cluster: Cluster,
  guest: SimGuest,
  { key, volid, role, options }: Disk,
  storage: SimStorage,
  waiter: Waiter,
): Promise<string> {
  checkHoldsDisks(storage, guest.kind);
  const cloudinit = role === 'cloudinit';
  const gib = requestedGib(volid) ?? 0;
  const directory = guest.kind === 'lxc' && gib === 0 && holdsFiles(storage);
  const { format: asked, 'import-from': from, ...kept } = options;
  const source =
    from && (findVolume(cluster, from, guest.node) ?? fail(`cannot import from '${from}' - volume does not exist`));
  // A copy keeps its source's format where the storage supports that.
  const inherited = formatsOf(storage).find((name) => source && name === source.format);
  const format = asked ?? inherited ?? (cloudinit ? 'qcow2' : directory ? 'subvol' : 'raw');
  const size = source ? (source.virtualSize ?? source.size) : (FIXED_SIZES[key] ?? Math.round(gib * GIB));
  await cluster.allocate(storage, guest.node, waiter, size);
  if (source) {
    await logTransfer(waiter, size, cluster.timings.fullClone);
    guest.agent.installed = true;
  }
  const fresh = newVolumeId(storage, { ...guest, config: configWithPending(guest), cloudinit, format });
  noteOrigin(storage, fresh, guest.node, cluster.now());
  const line = printDisk(fresh, cloudinit ? { ...kept, media: 'cdrom' } : { ...kept, size: printSize(size) });
  if (guest.kind === 'qemu') waiter.log?.(`${key}: successfully created disk '${line}'`);
  return line;
}
