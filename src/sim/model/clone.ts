import { fail, messageOf } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import { type GuestConfig, isRunning, newGuest, type SimGuest, systemOf } from './guest.ts';
import type { Waiter } from './locks.ts';
import { nicsOf, printNic } from './network.ts';
import { describeSize } from './property-string.ts';
import { holdsFiles, noteOrigin, pathOf, type SimStorage } from './storage.ts';
import type { Worker } from './tasks.ts';
import { type Disk, formatOf, newVolumeId, printDisk } from './volumes.ts';

const PROGRESS_STEPS = 10;

export interface DiskCopy {
  disk: Disk;
  to: SimStorage;
  full: boolean;
  format?: string;
}

/** The source's config without the keys that a clone drops, with new identities, and with no volumes yet. */
export function clonedConfig(cluster: Cluster, source: SimGuest, from: GuestConfig, copies: DiskCopy[]): GuestConfig {
  const dropped = new Set(['template', 'parent', 'lock', ...copies.map(({ disk }) => disk.key)]);
  const config = Object.fromEntries(
    Object.entries(from).filter(([key]) => !dropped.has(key) && !key.startsWith('unused')),
  );
  for (const nic of nicsOf(source.kind, config)) config[nic.key] = printNic(source.kind, nic, cluster.random.mac());
  if (source.kind === 'qemu') config.smbios1 = `uuid=${cluster.random.uuid()}`;
  if (config.vmgenid) config.vmgenid = cluster.random.uuid();
  return config;
}

/** Reserves the id. The new guest copies the source's system, including its behaviour and programs. */
export function registerClone(cluster: Cluster, source: SimGuest, vmid: number, config: GuestConfig): SimGuest {
  const guest = { ...newGuest(vmid, source.kind, source.node, config, cluster.now()), ...systemOf(source) };
  cluster.guests.set(vmid, guest);
  return guest;
}

/** Fills `config` with new volumes. A failure removes the new guest. */
export async function copyDisks(
  cluster: Cluster,
  source: SimGuest,
  clone: SimGuest,
  config: GuestConfig,
  copies: DiskCopy[],
  worker: Worker,
): Promise<void> {
  const dataDisks = copies.filter(({ disk }) => disk.role === 'disk').length;
  try {
    for (const copy of copies) {
      const { disk, to, full } = copy;
      const cloudinit = disk.role === 'cloudinit';
      const noun = clone.kind === 'qemu' ? 'drive' : full ? 'mountpoint' : 'mount point';
      worker.log(`create ${full ? 'full' : 'linked'} clone of ${noun} ${disk.key} (${disk.volid})`);
      await cluster.allocate(to, clone.node, worker, disk.size);
      const isRaw = disk.key === 'tpmstate0' && cluster.version === 8;
      const format = isRaw ? 'raw' : (copy.format ?? defaultFormat(clone, copy));
      const volid = newVolumeId(to, { ...clone, config, cloudinit, format, base: full ? undefined : disk.volid });
      noteOrigin(to, volid, clone.node, cluster.now());
      logAllocation(to, volid, disk.size, worker);
      if (full && clone.kind === 'qemu' && cluster.version === 9) worker.log(`allocated target volume '${volid}'`);

      if (!full) await worker.sleep(cluster.timings.linkedClone / dataDisks);
      else if (!cloudinit) await copyData(source, disk, cluster.timings.fullClone / dataDisks, worker);
      config[disk.key] = printDisk(volid, cloudinit ? { ...disk.options, size: '4M' } : disk.options);
      clone.config = config;
    }
    clone.config = config;
  } catch (error) {
    cluster.guests.delete(clone.vmid);
    fail(`clone failed: ${messageOf(error).replace('received interrupt', 'interrupted by signal')}`);
  }
}

function defaultFormat({ kind }: SimGuest, { disk, to }: DiskCopy): string {
  if (kind === 'qemu') return formatOf(disk.volid);
  return disk.size === 0 && holdsFiles(to) ? 'subvol' : 'raw';
}

function logAllocation(storage: SimStorage, volid: string, size: number, worker: Worker): void {
  const name = volid.slice(storage.id.length + 1);
  if (storage.type === 'lvmthin') worker.log(`  Logical volume "${name}" created.`);
  if (holdsFiles(storage)) worker.log(`Formatting '${pathOf(storage, name)}', fmt=${formatOf(volid)} size=${size}`);
}

function copyData(source: SimGuest, disk: Disk, ms: number, worker: Worker): Promise<void> {
  if (source.kind === 'lxc') return worker.sleep(ms);
  return logTransfer(worker, disk.size, ms, isRunning(source) ? `drive-${disk.key}` : undefined);
}

/** Logs the progress of a disk copy that takes `ms`. `job` names the mirror job of a running guest's disk. */
export async function logTransfer(waiter: Waiter, size: number, ms: number, job?: string): Promise<void> {
  for (let step = 0; step <= PROGRESS_STEPS; step++) {
    if (step) await waiter.sleep(ms / PROGRESS_STEPS);
    const share = step / PROGRESS_STEPS;
    const line = `transferred ${describeSize(size * share)} of ${describeSize(size)} (${(share * 100).toFixed(2)}%)`;
    waiter.log?.(job ? `${job}: ${line} in ${Math.round((ms * share) / 1000)}s` : line);
  }
}
