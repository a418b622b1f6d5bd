import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import type { ImportSource, SourceDisk } from './import-source.ts';
import type { GivenConfig, Hardware } from './settings.ts';

const SLOTS = { ide: 4, sata: 6, scsi: 31 };

type Bus = keyof typeof SLOTS;

export interface PlacedDisk extends SourceDisk {
  /** Its key in the new VM. */
  slot: string;
}

export interface ImportedHardware {
  defaults: GivenConfig;
  /** The boot disk comes first. */
  disks: PlacedDisk[];
}

/**
 * Where a SCSI disk goes. Linux has a driver for VirtIO SCSI. Windows has none for that or for QEMU's LSI controller,
 * so it gets SATA, as does any unknown system. Those from before SATA get IDE.
 */
export function busFor(ostype: string): Bus {
  if (ostype === 'l26') return 'scsi';
  return /^(wxp|w2k|w2k3|l24)$/.test(ostype) ? 'ide' : 'sata';
}

export function slotsOf(bus: Bus): string[] {
  return Array.from({ length: SLOTS[bus] }, (_, index) => `${bus}${index}`);
}

function busOf(key: string): Bus | undefined {
  const [, bus, index] = /^(ide|sata|scsi)(0|[1-9]\d?)$/.exec(key) ?? [];
  return bus && Number(index) < SLOTS[bus as Bus] ? (bus as Bus) : undefined;
}

/** Disks keep their address unless their bus would not boot. CD drives get the addresses that are left. */
function place({ volid, disks }: ImportSource, bus: Bus): PlacedDisk[] {
  const stays = (key: string): boolean => busOf(key) !== undefined && (bus === 'scsi' || busOf(key) !== 'scsi');
  const free = [...new Set<Bus>([bus, 'scsi'])]
    .flatMap(slotsOf)
    .filter((slot) => !disks.some(({ key }) => key === slot && stays(key)));
  return disks.map((disk) => {
    const slot = stays(disk.key) ? disk.key : free.shift();
    if (!slot) throw new Failure('invalid_input', `${volid} has more disks than a VM can take.`);
    return { ...disk, slot };
  });
}

/** Refuses what would leave a disk of the source behind without a word. */
function checkDisks({ volid, clashes }: ImportSource, disks: readonly PlacedDisk[], config: GivenConfig): void {
  const names = Object.values(config).some((value) => String(value).includes('import-from='));
  if (disks.length === 0 && !names)
    throw new Failure('invalid_input', `Proxmox finds no disk in ${volid}. Export it again, with its disks.`);
  if (clashes.length > 0 && !names)
    throw new Failure(
      'invalid_input',
      `${volid} has several disks at ${joinFirst(clashes.map(quote))}, on different controllers, and Proxmox reports only the last: ${joinFirst(disks.map((disk) => `${disk.volid} as ${disk.slot}`))}. Export it with one controller, or name each disk in config, as in "scsi1": "STORAGE:0,import-from=${volid}/FILE.vmdk".`,
    );
}

/** The source's hardware, with what the caller's parameters change. `ostype` is the caller's, if any. */
export function importedHardware(
  source: ImportSource,
  {
    cores,
    memoryBytes,
    storage,
    bridge,
    vlan,
  }: Pick<Hardware, 'cores' | 'memoryBytes' | 'storage' | 'bridge' | 'vlan'>,
  { ostype = source.settings.ostype ?? 'other', config }: { ostype?: string; config: GivenConfig },
): ImportedHardware {
  const { scsihw: had, sockets, ...settings } = source.settings;
  // A caller who names a SCSI controller knows that the guest has its driver.
  const disks = place(source, config.scsihw ? 'scsi' : busFor(ostype));
  checkDisks(source, disks, config);
  const usesScsi = disks.some(({ slot }) => slot.startsWith('scsi'));
  // A guest that ran on VMware's paravirtual controller has that driver at boot, and perhaps no other.
  const scsihw = usesScsi && had === 'pvscsi' ? had : 'virtio-scsi-single';
  const link = `bridge=${bridge},firewall=1${vlan ? `,tag=${vlan}` : ''}`;
  const defaults: GivenConfig = {
    cores: 2,
    cpu: 'x86-64-v2-AES',
    memory: 2048,
    ...settings,
    // `cores` is the whole count, which the source's sockets would multiply.
    ...(cores ? { cores } : sockets && !config.cores && { sockets }),
    ...(memoryBytes && { memory: Math.round(memoryBytes / 2 ** 20) }),
    ostype,
    scsihw,
    ...Object.fromEntries(source.cdDrives.map((key) => [key, 'none,media=cdrom'])),
    ...Object.fromEntries(disks.map(({ slot, volid }) => [slot, `${storage}:0,import-from=${volid},discard=on`])),
    ...Object.fromEntries(source.nics.map(({ key, model, mac }) => [key, `${model}${mac ? `=${mac}` : ''},${link}`])),
  };
  return { defaults, disks };
}
