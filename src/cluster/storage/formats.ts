import type { Storage } from '../../pve/api/node-storage.ts';
import { type Disk, parseDisk } from '../../pve/guest-config.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { isAllocation } from '../../pve/volume-id.ts';
import type { Context } from '../context.ts';
import { isAtLeast } from '../version.ts';
import { storageNamed } from './storage.ts';

export function holdsImageFiles(storage: Storage | undefined): boolean {
  return /^(dir|nfs|cifs|glusterfs)$/.test(storage?.type ?? '');
}

/**
 * The format that Proxmox's web interface chooses for a VM's disk, where that is not the API's own default. The API
 * makes raw files, which take no snapshots.
 */
export function preferredFormat(storage: Storage | undefined): 'qcow2' | undefined {
  const supported = storage?.formats?.supported.includes('qcow2') ?? (storage?.format && !!storage.format[0].qcow2);
  return (supported ?? holdsImageFiles(storage)) ? 'qcow2' : undefined;
}

export function formatOf({ volume }: Pick<Disk, 'volume'>): string {
  return /\.(qcow2|vmdk)$/.exec(volume)?.[1] ?? 'raw';
}

/** A TPM's state must be raw before Proxmox VE 9.1. */
export async function formatFor(
  { api }: Context,
  key: string,
  storage: Storage | undefined,
): Promise<'qcow2' | undefined> {
  const format = preferredFormat(storage);
  return format && (!key.startsWith('tpmstate') || (await isAtLeast(api, 9, 1))) ? format : undefined;
}

/** Gives each new disk in a VM's settings its storage's preferred format, unless it names one. */
export async function withFormats(
  context: Context,
  settings: Record<string, string>,
  readStorages: () => readonly Storage[] | Promise<readonly Storage[]>,
): Promise<Record<string, string>> {
  const formatted = { ...settings };
  let storages: readonly Storage[] | undefined;
  for (const [key, value] of Object.entries(settings)) {
    const disk = parseDisk(key, value);
    if (disk?.role !== 'data' || !isAllocation(disk.volume) || parseProperties(value).has('format')) continue;
    storages ??= await readStorages();
    const format = await formatFor(context, key, storageNamed(storages, disk.storage));
    if (format) formatted[key] = `${value},format=${format}`;
  }
  return formatted;
}
