import { joinFirst, quote } from '../../../core/text.ts';
import { isWindows, numbered } from '../../../pve/guest-config.ts';
import type { PlacedDisk } from './import-hardware.ts';
import { type ImportSource, isOnEsxi } from './import-source.ts';

type Settings = Record<string, string>;

/** Proxmox's warning in plain words, as it applies to the VM that is planned. */
function inWords({ type, key, value, message }: ImportSource['warnings'][number], settings: Settings): string {
  switch (type) {
    case 'ova-needs-extracting':
      return `each disk is first unpacked on ${settings['import-working-storage']}, which needs that room until it is copied.`;
    case 'efi-state-lost':
      return "the UEFI boot entries cannot be imported. If the VM stops in its firmware, choose its boot loader in the firmware's menu with pve_console.";
    case 'cdrom-image-ignored':
      return `the CD ${quote(value ?? key)} is not imported. Attach an ISO with pve_configure if the VM needs it.`;
    case 'nvme-unsupported':
      return `Proxmox has no NVMe controller, so ${quote(key)} moves to another bus, and its name in the guest changes.`;
    case 'ovmf-with-lsi-unsupported':
      return `UEFI cannot boot from the source's LSI controller, so the SCSI controller is ${settings.scsihw}.`;
    case 'serial-port-socket-only':
      return `the serial port ${quote(key)} becomes a socket, whatever it was connected to.`;
    default:
      return `Proxmox warns of this import: ${[type, key, value, message].flatMap((part) => (part ? quote(part) : [])).join(' ')}.`;
  }
}

function ofDisks(disks: readonly PlacedDisk[], settings: Settings): string[] {
  const kept = disks.filter(({ slot, volid }) => settings[slot]?.includes(volid));
  const moved = kept.filter(({ key, slot }) => key !== slot).map(({ key, slot }) => `${quote(key)} to ${slot}`);
  const left = disks.filter((disk) => !kept.includes(disk)).map(({ volid }) => volid);
  const onScsi = kept.flatMap(({ slot }) => (slot.startsWith('scsi') ? slot : []));
  const needsDriver = isWindows(settings) && onScsi.length > 0 && settings.scsihw?.startsWith('virtio');
  return [
    moved.length > 0 &&
      `disks move so that the guest finds them without new drivers: ${joinFirst(moved)}. If it has VirtIO's, give config.scsihw to keep SCSI.`,
    left.length > 0 && `config leaves out ${joinFirst(left)}.`,
    needsDriver && `Windows sees ${joinFirst(onScsi)} only if the VirtIO drivers are installed.`,
    // VMware names a snapshot's delta after its disk, with six digits.
    kept.some(({ volid }) => /-\d{6}\.vmdk$/.test(volid)) &&
      'the source has snapshots. Only its current state is imported, and more slowly than without them.',
  ].flatMap((text) => text || []);
}

/** What the caller should know before the imported VM first starts. */
export function importWarnings(source: ImportSource, disks: readonly PlacedDisk[], settings: Settings): string[] {
  const nics = numbered(settings, 'net');
  const networks = new Set(nics.map(([, nic]) => `${nic.get('bridge')} ${nic.get('tag')}`));
  const firmware = source.settings.bios ?? 'seabios';
  return [
    ...source.warnings.map((warning) => inWords(warning, settings)),
    ...source.remarks,
    ...ofDisks(disks, settings),
    networks.size < nics.length &&
      `several of ${joinFirst(nics.map(([key]) => key))} are on one network, which they may not have been before. To part them, give config such as {"net1":"bridge=vmbr1"}.`,
    nics.length === 0 && 'the VM has no network card. Give bridge to add one.',
    (settings.bios ?? 'seabios') !== firmware &&
      `the source was installed for bios ${firmware}, and may not boot with another.`,
    'tpmstate0' in settings && 'the TPM is new and empty, so BitLocker asks for its recovery key if it was in use.',
    isOnEsxi(source.volid) &&
      source.nics.length > 0 &&
      'keep the source off from now on, since both would have the same addresses.',
  ].flatMap((text) => text || []);
}
