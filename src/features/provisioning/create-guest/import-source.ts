import type { Context } from '../../../cluster/context.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import { getImportMetadata, type ImportMetadata } from '../../../pve/api/imports.ts';
import { hasReason } from '../../../pve/errors.ts';

export interface SourceDisk {
  /** Its address in the source, which need not be one that Proxmox has. */
  key: string;
  volid: string;
  bytes?: number;
}

/** A guest in an OVA or OVF, or on an ESXi host. Its settings hold only values that are known to be harmless. */
export interface ImportSource {
  volid: string;
  name?: string;
  settings: Record<string, string>;
  /** The boot disk comes first. */
  disks: SourceDisk[];
  /** The keys of its CD drives, which arrive empty. */
  cdDrives: string[];
  nics: { key: string; model: string; mac?: string }[];
  /** Addresses at which the source has several disks, of which Proxmox reports only the last. */
  clashes: string[];
  /** Proxmox's own. */
  warnings: NonNullable<ImportMetadata['warnings']>;
  /** What was left out or replaced, as sentences. */
  remarks: string[];
}

const COUNT = /^[1-9]\d{0,3}$/;

/** The settings that a source may make. Any other could run a script on the node, or reach its devices. */
const ACCEPTED: [key: RegExp, value: RegExp][] = [
  [/^(cores|sockets)$/, COUNT],
  // Proxmox ignores an OVF's unit of memory, so a figure below 64 is not MiB.
  [/^memory$/, /^(6[4-9]|[7-9]\d|[1-9]\d{2,6})$/],
  [/^ostype$/, /^(other|wxp|w2k[38]?|wvista|win(7|8|10|11)|l2[46]|solaris)$/],
  [/^bios$/, /^(seabios|ovmf)$/],
  [/^scsihw$/, /^(lsi|lsi53c810|megasas|pvscsi|virtio-scsi-(pci|single))$/],
  [/^smbios1$/, /^uuid=[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$/i],
  [/^serial[0-3]$/, /^socket$/],
];

const CD_DRIVE = /^(ide[0-3]|sata[0-5]|scsi([12]?\d|30))$/;
const NIC_MODEL = /^(e1000e?|vmxnet3|virtio|rtl8139|pcnet)$/;
const UNICAST_MAC = /^[0-9a-f][02468ace](:[0-9a-f]{2}){5}$/i;

export function isImportSource(volid: string): boolean {
  return /\.(ov[af]|vmx)$/.test(volid);
}

export function isOnEsxi(volid: string): boolean {
  return volid.endsWith('.vmx');
}

function asGuestName(name: string): string | undefined {
  const labels = name.split('.').map((part) =>
    part
      .replace(/[^a-z0-9]+/gi, '-')
      .slice(0, 60)
      .replace(/^-|-$/g, ''),
  );
  const joined = labels.filter(Boolean).slice(0, 4).join('.');
  return /^\d+$/.test(joined) ? `vm-${joined}` : joined || undefined;
}

/** A disk's id goes into a property string, which has no quoting, and must not lead to somebody else's volume. */
function checkDisk(source: string, { volid }: SourceDisk): void {
  const home = source.endsWith('.ova') ? `${source}/` : source.replace(isOnEsxi(source) ? /(?<=:).*/s : /[^/]*$/, '');
  if (!volid.startsWith(home) || /(^|[:/])\.\.(\/|$)|[\x00-\x1f\x7f]/.test(volid))
    throw new Failure(
      'invalid_input',
      `${source} names the disk ${quote(volid)}, which is not its own. Export it again.`,
    );
  if (volid.includes(','))
    throw new Failure(
      'invalid_input',
      `Proxmox cannot import the disk ${quote(volid)}, whose path has a comma. Rename its file and folder at the source.`,
    );
}

function disksOf(volid: string, { disks = {} }: ImportMetadata, order: readonly string[]): SourceDisk[] {
  const rank = ({ key }: SourceDisk): number => (order.includes(key) ? order.indexOf(key) : order.length);
  const found = Object.entries(disks).flatMap(([key, disk]) =>
    typeof disk === 'string' ? [] : { key, volid: disk.volid, bytes: Number(disk.size) > 0 ? disk.size : undefined },
  );
  for (const disk of found) checkDisk(volid, disk);
  return found.sort((a, b) => rank(a) - rank(b) || a.key.localeCompare(b.key, 'en', { numeric: true }));
}

function nicsOf({ net = {} }: ImportMetadata, remarks: string[]): ImportSource['nics'] {
  return Object.entries(net)
    .sort(([a], [b]) => a.localeCompare(b, 'en', { numeric: true }))
    .flatMap(([key, { model = '', macaddr }]) => {
      if (!/^net([12]?\d|3[01])$/.test(key)) {
        remarks.push(`the source's network card ${quote(key)} is left out, since a VM has only net0 to net31.`);
        return [];
      }
      const known = NIC_MODEL.exec(model.toLowerCase())?.[0];
      if (!known) remarks.push(`${key} becomes an e1000, since Proxmox has no card ${quote(model)}.`);
      const mac = UNICAST_MAC.exec(macaddr ?? '')?.[0];
      if (macaddr && !mac) remarks.push(`${key} gets a new MAC address, since ${quote(macaddr)} is not a valid one.`);
      return { key, model: known ?? 'e1000', mac };
    });
}

/** Keeps of Proxmox's metadata what is safe and valid, and notes the rest. */
export function interpret(volid: string, metadata: ImportMetadata): ImportSource {
  const { name = '', boot = '', ...args } = metadata['create-args'];
  const order = boot.replace(/^order=/, '').split(';');
  // ESXi's metadata leaves out a count of one.
  const settings: Record<string, string> = isOnEsxi(volid) ? { cores: '1' } : {};
  const cdDrives: string[] = [];
  const dropped: string[] = [];
  for (const [key, given] of Object.entries(args)) {
    // Proxmox gives Windows NT a type that it does not accept itself.
    const value = key === 'ostype' && given === 'winxp' ? 'wxp' : given.trim();
    if (CD_DRIVE.test(key) && value.includes('media=cdrom')) cdDrives.push(key);
    else if (ACCEPTED.some(([keys, values]) => keys.test(key) && values.test(value))) settings[key] = value;
    else dropped.push(quote(`${key}: ${value}`));
  }
  const remarks =
    dropped.length > 0
      ? [`these settings of the source are invalid or not taken over, so defaults apply: ${joinFirst(dropped, 5)}.`]
      : [];
  return {
    volid,
    name: asGuestName(name) ?? asGuestName(volid.replace(/^.*\/|\.\w+$/gs, '')),
    settings,
    disks: disksOf(volid, metadata, order),
    cdDrives,
    nics: nicsOf(metadata, remarks),
    clashes: [...new Set(order.filter((key, index) => key && order.indexOf(key) < index))],
    warnings: metadata.warnings ?? [],
    remarks,
  };
}

/** Proxmox gives one warning for every state but powered off. Its view of ESXi can be 30 s old. */
export function isRunning({ warnings }: ImportSource): boolean {
  return warnings.some(({ type }) => type === 'guest-is-running');
}

export async function readImportSource({ api }: Context, node: string, volid: string): Promise<ImportSource> {
  const metadata = await attempt(getImportMetadata(api, node, volid));
  if (hasReason(metadata, /^command 'tar |OVF parser|parser error|^referenced path/))
    throw new Failure(
      'invalid_input',
      `Proxmox finds no usable OVF descriptor in ${volid}: ${metadata.reason}. Export or fetch it again.`,
    );
  if (metadata instanceof Failure) throw metadata;
  return interpret(volid, metadata);
}

/** Proxmox only warns of a running source, and then copies disks that are being written to. */
export async function readStoppedSource(context: Context, node: string, volid: string): Promise<ImportSource> {
  const source = await readImportSource(context, node, volid);
  if (!isRunning(source)) return source;
  throw new Failure(
    'conflict',
    `${volid} is running or suspended on ESXi, so a copy of its disks would be inconsistent. Shut it down there, resuming it first if need be, and repeat the call. Proxmox can take 30 s to notice.`,
  );
}
