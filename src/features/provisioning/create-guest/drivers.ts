import type { Context } from '../../../cluster/context.ts';
import { privilegesOn } from '../../../cluster/permissions.ts';
import { readImageStorages } from '../../../cluster/storage/images.ts';
import { Failure } from '../../../core/errors.ts';
import { Reading } from '../../../core/reading.ts';
import type { ContentRow } from '../../../pve/api/storage-content.ts';
import { disksOf, isWindows, parseDisk } from '../../../pve/guest-config.ts';
import { AUDIT, USE } from '../../../pve/privileges.ts';
import { asText } from '../../../pve/values.ts';
import type { Image } from './image.ts';
import { busFor, slotsOf } from './import-hardware.ts';
import { type Os, ostypeOf } from './os.ts';

/** The disk and network card that a system or its installer can drive, and the CD that it needs for them. */
export interface InstallerHardware {
  disk: string;
  nic: 'virtio' | 'e1000' | 'rtl8139';
  drivers?: { key: string; volid: string };
}

export const VIRTIO: InstallerHardware = { disk: 'scsi0', nic: 'virtio' };

export function isDriversCd(volid: string): boolean {
  return /\/virtio[-_ ]?win[^/]*\.iso$/i.test(volid);
}

/** The highest version. A file whose name has none counts as newer if it was stored later. */
function newest(files: readonly ContentRow[]): string | undefined {
  const versionOf = ({ volid }: ContentRow): string => /\d+\.\d+\.\d+(?=[^/]*$)/.exec(volid)?.[0] ?? '';
  const later = (a: ContentRow, b: ContentRow): number => (b.ctime ?? 0) - (a.ctime ?? 0);
  const highest = files
    .filter(versionOf)
    .sort((a, b) => versionOf(b).localeCompare(versionOf(a), 'en', { numeric: true }) || later(a, b));
  return [...highest.slice(0, 1), ...files.filter((file) => !versionOf(file))].sort(later)[0]?.volid;
}

async function findDriversCd(context: Context, node: string): Promise<Reading<string | undefined>> {
  const [{ imageStorages, gaps }, held] = await Promise.all([
    readImageStorages(context, [node], { contents: ['iso'] }),
    privilegesOn(context, '/storage'),
  ]);
  const seesAll = held.has(AUDIT.storage) || held.has(USE.storage);
  const files = imageStorages.flatMap(({ images }) => images).filter(({ volid }) => isDriversCd(volid));
  return new Reading(newest(files), [
    ...gaps,
    ...(seesAll ? [] : [`Storages may be hidden without ${AUDIT.storage} on /storage.`]),
  ]);
}

interface Request {
  os?: Os;
  config?: Record<string, string | number | boolean>;
}

/** Where the drivers' CD can go. */
function driveFor(config: object, disk: string): string | undefined {
  return ['ide0', ...slotsOf('sata').slice(1)].find((key) => !(key in config) && key !== disk);
}

/**
 * An installed system cannot be handed a driver before it boots, so it gets the bus that an import would. With only an
 * `ostype`, a file in one of QEMU's formats counts as a cloud image, which has the VirtIO drivers.
 */
async function chooseForDiskImage(
  context: Context,
  { os, config = {} }: Request,
  { ostype, volid, node }: { ostype: string; volid: string; node: string },
): Promise<InstallerHardware> {
  const bus = busFor(ostype);
  const isCloudImage = !os && bus === 'sata' && !volid.endsWith('.vmdk');
  // A caller who names a SCSI controller or disk knows that the guest has its driver.
  if (bus === 'scsi' || isCloudImage || config.scsihw || config.scsi0) return VIRTIO;
  const lines = new Map(Object.entries(config).map(([key, value]) => [key, asText(value)]));
  // Options, or a storage as in `tank:0`, are meant for the image's own disk.
  const isFree = (key: string): boolean => {
    const line = lines.get(key) ?? '';
    return !line.includes('import-from=') && /^$|:0$/.test(parseDisk(key, line)?.volume ?? '');
  };
  const disk = slotsOf(bus).find((key) => key !== 'ide2' && isFree(key)) ?? `${bus}0`;
  if (bus === 'ide') return { disk, nic: 'rtl8139' };
  const isUefi = (config.bios ?? (ostype === 'win11' && 'ovmf')) === 'ovmf';
  context.warn(
    `it gets a SATA disk and an e1000 card, since the image may lack the VirtIO drivers. If it has them, give config {"scsihw":"virtio-scsi-single"} for the faster devices. If it was installed with ${isUefi ? 'a BIOS, give config {"bios":"seabios"}' : 'UEFI, give config {"bios":"ovmf"}'}, or it will not boot.`,
  );
  const wantsCd = isWindows({ ostype }) && ![...lines.values()].some((line) => isDriversCd(line.split(',')[0] ?? ''));
  // It boots without the CD, so storages that cannot be listed need no warning.
  const cd = wantsCd && (await findDriversCd(context, node)).open(() => {});
  const key = driveFor(config, disk);
  return { disk, nic: 'e1000', drivers: cd && key ? { key, volid: cd } : undefined };
}

/** Follows the web wizard, except that Windows without drivers gets SATA, which is faster than its IDE. */
export async function chooseInstallerHardware(
  context: Context,
  input: Request,
  image: Image | undefined,
  node: string,
): Promise<InstallerHardware> {
  const { os, config = {} } = input;
  const ostype = ostypeOf({ ...input, type: 'vm' }) ?? 'l26';
  if (image && image.content !== 'iso') return chooseForDiskImage(context, input, { ostype, volid: image.volid, node });
  const given = disksOf(Object.fromEntries(Object.entries(config).map(([key, value]) => [key, asText(value)])));
  const isCd = (key: string): boolean => given.some((disk) => disk.key === key && disk.role === 'cdrom');
  // No VirtIO SCSI driver exists for these.
  if (/^(wxp|w2k|w2k3)$/.test(ostype))
    return 'scsi0' in config || 'ide0' in config ? VIRTIO : { disk: 'ide0', nic: 'rtl8139' };
  if (!os || os === 'linux') return VIRTIO;
  // A default disk beside the caller's own would be one too many.
  const own = (['scsi0', 'sata0', 'ide0'] as const).find((key) => key in config && !isCd(key));
  if (!isWindows({ ostype })) return { disk: own ?? (isCd('ide0') ? 'sata0' : 'ide0'), nic: 'e1000' };

  if (image && isDriversCd(image.volid))
    throw new Failure(
      'invalid_input',
      `${image.volid} holds the VirtIO drivers, and is attached without being named. Give the Windows installer as image.`,
    );
  const disk = own ?? 'scsi0';
  if (given.some(({ volume }) => isDriversCd(volume))) return { disk, nic: 'virtio' };
  const gaps: string[] = [];
  const volid = (await findDriversCd(context, node)).open((gap) => gaps.push(gap));
  const key = driveFor(config, disk);
  if (volid && key) {
    if (disk === 'scsi0')
      context.warn(
        `the installer shows no disk until you choose "Load driver" and the folder amd64 on the second CD, ${volid}. Afterwards, run virtio-win-guest-tools.exe from it for the network and the guest agent.`,
      );
    return { disk, nic: 'virtio', drivers: { key, volid } };
  }
  const why = volid
    ? `config leaves no drive for ${volid}`
    : gaps.length > 0
      ? `no virtio-win*.iso is among the files that could be listed on ${node}`
      : `no storage of ${node} has a virtio-win*.iso`;
  context.warn(
    [
      `it gets ${own ? '' : 'a SATA disk and '}an e1000 card, since Windows has no VirtIO drivers and ${why}.`,
      ...gaps,
      'For faster devices and the guest agent, fetch that ISO with pve_download first.',
    ].join(' '),
  );
  return { disk: own ?? (isCd('sata0') ? 'scsi0' : 'sata0'), nic: 'e1000' };
}
