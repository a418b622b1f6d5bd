import { parseDisk } from '../../../pve/guest-config.ts';
import { parseProperties } from '../../../pve/property-string.ts';

/**
 * The EFI disk and TPM that the web wizard adds to a VM with these settings. They go on the storage of its boot disk.
 * `given` is the caller's config, which is merged over them.
 */
export function firmwareDisksOf(
  settings: ReadonlyMap<string, string>,
  given: ReadonlyMap<string, string>,
  fallbackStorage: string,
): Map<string, string> {
  const isWin11 = settings.get('ostype') === 'win11';
  const isDisk = (key: string): boolean =>
    settings.has(key) &&
    /^(ide|sata|scsi|virtio)/.test(key) &&
    parseDisk(key, settings.get(key) ?? '')?.role === 'data';
  const boot = settings.get(['scsi0', 'sata0', ...settings.keys()].find(isDisk) ?? '') ?? '';
  const storage = parseDisk('scsi0', boot)?.storage ?? fallbackStorage;
  // With the keys enrolled only signed systems boot, which Windows always is and other images often are not.
  const enrols = !parseProperties(boot).has('import-from') || /^win1\d$/.test(settings.get('ostype') ?? '');
  const disks = new Map<string, string>();
  if (settings.get('bios') === 'ovmf')
    disks.set('efidisk0', `${storage}:1,efitype=4m,pre-enrolled-keys=${enrols ? 1 : 0}`);
  if (isWin11) disks.set('tpmstate0', `${storage}:1,version=v2.0`);
  // A disk that the caller names is taken as it is, unless Windows 11 would get Proxmox's old formats by omission.
  for (const key of disks.keys()) {
    const own = given.get(key) ?? '';
    const isComplete = !isWin11 || ['efitype', 'import-from'].some((part) => parseProperties(own).has(part));
    if (parseDisk(key, own)?.volume && isComplete) disks.delete(key);
  }
  return disks;
}
