import type { Context } from '../../../cluster/context.ts';
import { askGuests } from '../../../cluster/gaps.ts';
import { type GuestSummary, label, readConfig } from '../../../cluster/guest.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { requirePrivileges, whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { chooseDiskStorage } from '../../../cluster/storage/choice.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import type { Job } from '../../../jobs/job.ts';
import { isWindows, macsOf, parseDisk } from '../../../pve/guest-config.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import { path } from '../../../pve/request.ts';
import { asText } from '../../../pve/values.ts';
import type { Image } from './image.ts';
import { importedHardware, type PlacedDisk } from './import-hardware.ts';
import { type ImportSource, isOnEsxi, isRunning, readImportSource, readStoppedSource } from './import-source.ts';
import { importWarnings } from './import-warnings.ts';
import { defaultBridge, type NodeResources } from './node-resources.ts';
import { ostypeOf } from './os.ts';
import type { CreateInput } from './plan.ts';
import { PRIVILEGES } from './privileges.ts';
import { sizeOf, withConfig } from './settings.ts';
import { chooseWorkingStorage } from './working-storage.ts';

/** The source without the MAC addresses and the UUID that a guest of this cluster has already, as an earlier import does. */
async function withoutTakenIds(context: Context, inventory: Inventory, source: ImportSource): Promise<ImportSource> {
  const { smbios1, ...others } = source.settings;
  if (!smbios1 && !source.nics.some(({ mac }) => mac)) return source;
  const [configs, hidden] = await Promise.all([
    askGuests(context, { inventory, guests: inventory.guests }, 'MAC addresses', (guest) => readConfig(context, guest)),
    whyGuestsMayBeHidden(context),
  ]);
  if (hidden) context.warn(`the source's MAC addresses may be in use, since ${hidden}`);
  const remarks = [...source.remarks];
  const nics = source.nics.map((nic) => {
    const [holder] = [...configs].find(([, config]) => macsOf(config).includes(nic.mac?.toLowerCase() ?? '')) ?? [];
    if (holder) remarks.push(`${nic.key} gets a new MAC address, since ${label(holder)} has ${nic.mac}.`);
    return holder ? { ...nic, mac: undefined } : nic;
  });
  const hasUuid = (line: string): boolean => !!smbios1 && line.toLowerCase().includes(smbios1.toLowerCase());
  const [twin] = [...configs].find(([, config]) => hasUuid(asText(config.smbios1))) ?? [];
  if (twin)
    remarks.push(`${label(twin)} has the source's UUID, so it may be an earlier import. This VM gets a new one.`);
  return { ...source, nics, remarks, settings: twin ? others : source.settings };
}

/** An image that describes a whole VM. */
export interface Import {
  image: Image;
  source: ImportSource;
}

export async function prepareImport(context: Context, inventory: Inventory, image: Image): Promise<Import> {
  const { volid, nodes } = image;
  if (isOnEsxi(volid)) {
    const why = "Proxmox lets only a storage's administrators read the disks of an ESXi guest. ";
    await requirePrivileges(context, [path`/storage/${volid.split(':')[0] ?? ''}`], PRIVILEGES.esxi.storage, why);
  }
  const source = await readStoppedSource(context, nodes[0] ?? '', volid);
  return { image, source: await withoutTakenIds(context, inventory, source) };
}

function growthOf(context: Context, boot: PlacedDisk | undefined, wanted: number | undefined): number | undefined {
  if (!wanted) return undefined;
  if (!boot) throw new Failure('invalid_input', "disk grows the source's boot disk, which is not imported. Omit it.");
  if (boot.bytes === undefined) context.warn(`the size of ${boot.slot} is unknown. If it exceeds disk, it stays so.`);
  if (wanted >= (boot.bytes ?? 0)) return wanted === boot.bytes ? undefined : wanted;
  throw new Failure(
    'invalid_input',
    `the source's boot disk has ${formatSize(boot.bytes ?? 0)}, and cannot shrink. Give a larger disk, or omit it.`,
  );
}

/** Merging a new disk over an imported one would give a line that is neither. */
function refuseBlankOverImport(disks: readonly PlacedDisk[], settings: Record<string, string>): void {
  for (const { slot, volid } of disks) {
    const line = settings[slot] ?? '';
    if (parseProperties(line).has('import-from') && !parseDisk(slot, line)?.volume.endsWith(':0'))
      throw new Failure(
        'invalid_input',
        `config.${slot} is where ${quote(volid)} goes. Give a new disk another key; to choose this one's storage, give STORAGE:0.`,
      );
  }
}

/** `os` says what is installed, for a source that does not, or errs. A Windows source knows its own version best. */
function ostypeFor(input: CreateInput, { settings }: ImportSource): string | undefined {
  const agrees = input.os === 'windows-server' && !input.config?.ostype && isWindows(settings);
  return agrees ? undefined : ostypeOf(input);
}

export interface ImportLayout {
  storage: string;
  settings: Record<string, string>;
  diskBytes: number;
  space: Map<string, number>;
  growTo?: number;
  growDisk?: string;
}

/** The imported VM as it would be on one node. */
export async function layOutImport(
  context: Context,
  input: CreateInput,
  { image, source: first }: Import,
  site: NodeResources,
): Promise<ImportLayout> {
  const { volid } = image;
  const { cores, vlan, config = {} } = input;
  // On a local storage, each node's file of this name may be another appliance.
  const read =
    site.node === image.nodes[0] || isOnEsxi(volid) ? first : await readImportSource(context, site.node, volid);
  const addsNic = read.nics.length === 0 && Boolean(input.bridge ?? vlan);
  const source = addsNic ? { ...read, nics: [{ key: 'net0', model: 'e1000' }] } : read;
  const wanted = sizeOf('disk', input.disk);
  const bytesOf = (index: number): number => Math.max(source.disks[index]?.bytes ?? 0, index === 0 ? (wanted ?? 0) : 0);
  const diskBytes = source.disks.reduce((sum, _, index) => sum + bytesOf(index), 0);
  const storage = input.storage ?? (await chooseDiskStorage(context, site, 'vm', diskBytes));
  const bridge = input.bridge ?? defaultBridge(site);
  const memoryBytes = sizeOf('memory', input.memory);
  const hardware = { type: 'vm', cores, memoryBytes, storage, bridge, vlan } as const;
  const { defaults, disks } = importedHardware(source, hardware, { ostype: ostypeFor(input, source), config });
  const { boot, ...settings } = withConfig(hardware, defaults, config);
  refuseBlankOverImport(disks, settings);

  const kept = disks.filter(({ slot }) => slot in settings);
  const order = 'boot' in config ? boot : kept.length > 0 && `order=${kept.map(({ slot }) => slot).join(';')}`;
  if (order) settings.boot = order;
  const space = new Map<string, number>();
  for (const disk of kept) {
    const home = parseDisk(disk.slot, settings[disk.slot] ?? '')?.storage ?? storage;
    space.set(home, (space.get(home) ?? 0) + bytesOf(disks.indexOf(disk)));
  }
  if (volid.endsWith('.ova')) {
    const extraction = { volid, bytes: image.bytes ?? 0, space, wanted: settings['import-working-storage'] };
    settings['import-working-storage'] = await chooseWorkingStorage(context, site, extraction);
  }
  const bootDisk = kept.find((disk) => disk === disks[0]);
  const growTo = growthOf(context, bootDisk, wanted);
  for (const warning of importWarnings(source, disks, settings)) context.warn(warning);
  return { storage, settings, diskBytes, space, growTo, growDisk: growTo ? bootDisk?.slot : undefined };
}

/** Copying can take hours, in which someone may have started the source. */
export async function confirmSourceStayedOff(job: Job, guest: GuestSummary, volid: string): Promise<boolean> {
  const source = await attempt(readImportSource(job, guest.node, volid));
  if (source instanceof Failure) job.warn(`whether ${volid} is still off is unknown: ${source.message}`);
  else if (isRunning(source))
    throw new Failure(
      'conflict',
      `${volid} was started on ESXi while it was copied, so the disks of ${label(guest)} may be inconsistent. It was left stopped. Delete it with pve_undo, shut the source down, and import it again.`,
    );
  return true;
}
