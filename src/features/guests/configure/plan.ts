import type { Context } from '../../../cluster/context.ts';
import { type LiveGuest, label, readSnapshots } from '../../../cluster/guest.ts';
import { checkGuestName } from '../../../cluster/guests/names.ts';
import { isSameSetting, mergeSetting } from '../../../cluster/guests/setting-values.ts';
import { isEmptyEdit, parseEnv, warnOfEnv } from '../../../cluster/guests/variables.ts';
import { checkPool } from '../../../cluster/new-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { formatFor, formatOf, withFormats } from '../../../cluster/storage/formats.ts';
import { checkStorage, readStorages, storageNamed } from '../../../cluster/storage/storage.ts';
import { plainText, readSize, understood, withoutUnit } from '../../../core/amounts.ts';
import { Failure } from '../../../core/errors.ts';
import { didYouMean, joinFirst, quote } from '../../../core/text.ts';
import { formatSize } from '../../../core/units.ts';
import { REDACTED, redactFields } from '../../../guard/redaction.ts';
import { VolumeUse } from '../../../guard/volume-holders.ts';
import type { ManyInput } from '../../../jobs/guests/each-guest.ts';
import { getStorageDefinitions } from '../../../pve/api/storage.ts';
import { type Disk, disksOf, type GuestConfig, NAME_KEY, parseDisk } from '../../../pve/guest-config.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import { asText, isTrue } from '../../../pve/values.ts';
import { holdsLuns, isAllocation, ownersOf } from '../../../pve/volume-id.ts';
import { type Edit, haStateOf } from './edits.ts';
import { PRIVILEGES } from './privileges.ts';
import type { Settings } from './settings.ts';
import { warnOfIgnoredSettings } from './warnings.ts';

export interface ConfigureInput extends ManyInput {
  set?: Record<string, string | number | boolean>;
  unset?: string[];
  resize?: Record<string, string>;
  move?: Record<string, string>;
  template?: boolean;
  /** An undo sets this so that values are written whole, not merged. */
  exact?: boolean;
  /** An undo sets this to the file formats that the moved disks had. */
  formats?: Record<string, string>;
}

/** Parameters of the request that are not settings. */
const NOT_SETTINGS: Settings = {
  delete: 'Use unset.',
  template: 'Use the template argument.',
  node: 'Moving a guest is a migration.',
  ...Object.fromEntries(
    ['vmid', 'digest', 'revert', 'force', 'skiplock', 'background_delay'].map((key) => [key, 'Use pve_api for it.']),
  ),
};

const FREE_TEXT = /^(name|hostname|description|tags|pool|ciuser|cipassword|searchdomain|args|entrypoint|env)$/;
const BOOLEAN_WORDS: Partial<Record<string, boolean>> = {
  true: true,
  yes: true,
  on: true,
  false: false,
  no: false,
  off: false,
};

/** A setting as plans, records and the journal may show it. */
export function shown(key: string, value: string): string {
  return String(Object.values(redactFields({ [key]: value }, '') as object)[0]);
}

export interface Subject {
  guest: LiveGuest;
  config: GuestConfig;
  settings: Settings;
}

/** What each key is to become. `undefined` removes it. */
function wantedSettings(
  { guest, settings }: Subject,
  { set = {}, unset = [], exact }: ConfigureInput,
): Map<string, string | undefined> {
  const ownName = (key: string): string => (key === 'name' || key === 'hostname' ? NAME_KEY[guest.type] : key);
  const wanted = new Map<string, string | undefined>(
    unset.flatMap((keys) => keys.split(',')).map((key) => [ownName(key.trim()), undefined]),
  );
  for (const [name, value] of Object.entries(set)) {
    const key = ownName(name);
    const given = asText(FREE_TEXT.test(key) ? value : (BOOLEAN_WORDS[String(value).toLowerCase()] ?? value));
    if (wanted.has(key)) throw new Failure('invalid_input', `${key} is given twice, in set or unset. Give it once.`);
    const whole =
      key === 'ha'
        ? haStateOf(given, guest.state)
        : exact
          ? given
          : mergeSetting(guest.type, key, settings[key], given);
    wanted.set(key, whole || undefined);
  }
  for (const key of wanted.keys()) {
    if (Object.hasOwn(NOT_SETTINGS, key) || !/^[a-z][\w-]*$/.test(key))
      throw new Failure('invalid_input', `${quote(key)} is not a setting. ${NOT_SETTINGS[key] ?? ''}`);
  }
  return wanted;
}

function warnIfForeign(context: Context, { guest, config }: Subject, disk: Disk | undefined): void {
  if (!disk || disksOf(config).some(({ volume }) => volume === disk.volume)) return;
  const owner = ownersOf(disk.volume).find((vmid) => vmid !== guest.vmid);
  if (owner)
    context.warn(
      `${disk.volume} belongs to guest ${owner}: destroying that guest may delete it, and using it from both corrupts it.`,
    );
}

/** Proxmox would let a guest write over the volume group, and with it over every disk in that storage. */
async function refuseBaseLuns(context: Context, { config }: Subject, disks: Disk[]): Promise<void> {
  const isNew = ({ volume }: Disk): boolean => !disksOf(config).some((had) => had.volume === volume);
  const luns = disks.filter((disk) => /^[^:/]+:(\d+\.){3}[^/]+$/.test(disk.volume) && isNew(disk));
  if (luns.length === 0) return;
  const use = new VolumeUse(await getStorageDefinitions(context.api));
  for (const { key, volume } of luns) {
    const storage = use.storageBuiltOn({ volume });
    if (storage)
      throw new Failure(
        'conflict',
        `${volume} is the LUN that holds the storage ${storage}, so as ${key} it would put every disk there at risk. Give another LUN, or a new disk such as ${storage}:32.`,
      );
  }
}

/** What the web interface adds to these disks. Proxmox's own defaults are older, and cannot be changed later. */
const FIRMWARE_DEFAULTS: Partial<Record<string, [part: string, value: string]>> = {
  tpmstate0: ['version', 'v2.0'],
  efidisk0: ['efitype', '4m'],
};

/** Windows 11 needs them, and Windows 10 gets such disks in order to be upgraded. */
function withWindowsFirmware(key: string, value: string, ostype = ''): string {
  const [part, wanted] = FIRMWARE_DEFAULTS[key] ?? [];
  if (!part || !/^win1\d$/.test(ostype) || !isAllocation(parseDisk(key, value)?.volume ?? '')) return value;
  const parts = parseProperties(value);
  return parts.has(part) || parts.has('import-from') ? value : `${value},${part}=${wanted}`;
}

function checkVariables(context: Context, env: string): void {
  const variables = parseEnv(env);
  if (isEmptyEdit(variables))
    throw new Failure('invalid_input', 'env names no variable. Give NAME=value lines, or unset env to remove all.');
  warnOfEnv(context, variables);
}

export async function planSettings(context: Context, subject: Subject, input: ConfigureInput): Promise<Edit[]> {
  const { settings, config } = subject;
  const wanted = wantedSettings(subject, input);
  const env = wanted.get('env');
  if (env !== undefined) checkVariables(context, env);
  const changed = [...wanted].filter(([key, value]) => !isSameSetting(key, settings[key], value));
  const absent = [...wanted].filter(([key, value]) => value === undefined && settings[key] === undefined);
  for (const [key] of absent) context.warn(`${key} was not set.${didYouMean(key, Object.keys(config))}`);

  const inConfig = changed.filter(([key]) => key !== 'pool' && key !== 'ha');
  const ostype = wanted.has('ostype') ? wanted.get('ostype') : settings.ostype;
  const given = Object.fromEntries(
    inConfig.flatMap(([key, value]) =>
      value === undefined ? [] : [[key, withWindowsFirmware(key, value, ostype)] as const],
    ),
  );
  const set = Object.entries(
    subject.guest.type === 'vm'
      ? await withFormats(context, given, () => readStorages(context, subject.guest.node))
      : given,
  );
  await refuseBaseLuns(context, subject, disksOf(given));
  for (const [key, value] of set) warnIfForeign(context, subject, parseDisk(key, value));
  const kept = Object.entries(config).filter(([key]) => !wanted.has(key) || wanted.get(key) !== undefined);
  if (subject.guest.type === 'vm')
    warnOfIgnoredSettings(context, label(subject.guest), Object.fromEntries([...kept, ...set]), [...wanted.keys()]);
  const edits: Edit[] = [];
  if (inConfig.length > 0) {
    edits.push({
      kind: 'config',
      digest: settings.digest,
      set: Object.fromEntries(set.map(([key, value]) => [key, shown(key, value) === value ? value : null])),
      unset: inConfig.flatMap(([key, value]) => (value === undefined ? key : [])),
      allocates: set.some(([key, value]) => isAllocation(parseDisk(key, value)?.volume ?? '')),
    });
  }
  for (const [kind, to] of changed) {
    if (kind !== 'pool' && kind !== 'ha') continue;
    const from = settings[kind];
    if (kind === 'ha') await requirePrivileges(context, ['/'], PRIVILEGES.ha.cluster);
    if (kind === 'pool' && to) await checkPool(context, to);
    for (const pool of kind === 'pool' ? [from ?? [], to ?? []].flat() : [])
      await requirePrivileges(context, [`/pool/${pool}`], PRIVILEGES.pool.pool);
    edits.push({ kind, from, to });
  }
  const name = wanted.get('name') ?? wanted.get('hostname');
  if (name) checkGuestName(name);
  return edits;
}

/** The config once the settings among these edits are written. */
export function configAfter({ config }: Subject, [edit]: Edit[]): GuestConfig {
  if (edit?.kind !== 'config') return config;
  const merged = Object.entries({ ...config, ...edit.set }).filter(([key]) => !edit.unset.includes(key));
  return Object.fromEntries(merged.map(([key, value]) => [key, value ?? REDACTED]));
}

/** Why Proxmox cannot resize or move a drive that the guest does have. */
function whyFixed({ role, storage, volume }: Disk): string {
  if (role === 'cdrom') return 'is a CD/DVD drive, which cannot be resized or moved. Give set to change its medium.';
  if (role === 'cloudinit')
    return 'is the cloud-init drive, which this tool neither resizes nor moves. Remove it, and add it on the storage that you want.';
  if (storage) return 'is detached, and only an attached disk can be resized. Attach it first.';
  return `is the host's ${volume}, not a volume on a storage, so Proxmox can neither resize nor move it. Do that on the node itself.`;
}

function diskNamed({ guest, config }: Subject, key: string, roles: Disk['role'][]): Disk & { storage: string } {
  const disks = disksOf(config).filter(({ role, storage }) => roles.includes(role) && storage);
  const disk = disks.find((candidate) => candidate.key === key);
  if (disk?.storage) return { ...disk, storage: disk.storage };
  const other = disksOf(config).find((candidate) => candidate.key === key);
  if (other) throw new Failure('invalid_input', `${key} of ${label(guest)} ${whyFixed(other)}`);
  throw new Failure(
    'not_found',
    `${label(guest)} has no disk ${quote(key)}; it has ${joinFirst(disks.map((candidate) => candidate.key)) || 'none'}.`,
  );
}

export function targetBytes({ key, bytes }: Disk, size: string): number {
  const [, sign = '', text = ''] = /^(\+?)(.*)$/.exec(plainText(size)) ?? [];
  const typed = readSize(text) ?? withoutUnit(text, sign);
  const amount = understood(`resize ${key}:`, size, typed, 'is not a size. Give a unit, as in 40G or +10G.');
  if (bytes === undefined)
    throw new Failure(
      'conflict',
      `the size of ${key} is not recorded in the config. Run qm rescan or pct rescan on the node.`,
    );
  const target = sign ? bytes + amount : amount;
  if (target < bytes)
    throw new Failure(
      'invalid_input',
      `${key} is ${formatSize(bytes)}, and Proxmox cannot shrink a disk. To grow it by ${size}, write +${size}.`,
    );
  return target;
}

async function refuseGrowingLun(context: Context, guest: LiveGuest, { key, volume, storage }: Disk): Promise<void> {
  if (ownersOf(volume).length > 0) return;
  if (holdsLuns(storageNamed(await readStorages(context, guest.node), storage)?.type))
    throw new Failure(
      'conflict',
      `${key} of ${label(guest)} is the iSCSI LUN ${volume}, which Proxmox cannot resize. Grow it on the storage system.`,
    );
}

export async function planDisks(
  context: Context,
  subject: Subject,
  { resize = {}, move = {}, formats }: ConfigureInput,
): Promise<Edit[]> {
  const { guest } = subject;
  const edits: Edit[] = [];
  for (const [key, size] of Object.entries(resize)) {
    const disk = diskNamed(subject, key, ['data']);
    const bytes = targetBytes(disk, size);
    if (bytes === disk.bytes) continue;
    await refuseGrowingLun(context, guest, disk);
    await requirePrivileges(context, [`/storage/${disk.storage}`], PRIVILEGES.disks.storage);
    edits.push({ kind: 'resize', disk: key, bytes });
  }
  for (const [key, storage] of Object.entries(move)) {
    const disk = diskNamed(subject, key, ['data', 'unused']);
    const storages = await readStorages(context, guest.node);
    const former = formats?.[key] ?? (formatOf(disk) === 'raw' ? undefined : 'raw');
    const format =
      guest.type !== 'vm'
        ? undefined
        : context.isUndo
          ? former
          : await formatFor(context, key, storageNamed(storages, storage));
    // A move within a storage converts a raw file, which takes no snapshots.
    const converts =
      format && format !== formatOf(disk) && (context.isUndo || (formatOf(disk) === 'raw' && !guest.template));
    if (disk.storage === storage && !converts) continue;
    if (guest.type === 'container' && guest.state !== 'stopped')
      throw new Failure(
        'conflict',
        `${label(guest)} is running, and a container's disks move only while it is stopped. Shut it down with pve_power first.`,
      );
    await refuseSnapshots(context, guest, `${key} cannot leave its storage`);
    await checkStorage(context, { node: guest.node, storages }, storage, guest.type);
    edits.push({ kind: 'move', disk: key, storage, format });
  }
  if (edits.length > 0) await requirePrivileges(context, [`/vms/${guest.vmid}`], PRIVILEGES.disks.guest);
  return edits;
}

async function refuseSnapshots(context: Context, guest: LiveGuest, so: string): Promise<void> {
  const names = (await readSnapshots(context, guest)).map(({ name }) => name);
  if (names.length > 0)
    throw new Failure(
      'conflict',
      `${label(guest)} has the snapshots ${joinFirst(names)}, so ${so}. Delete them first, or work on a clone.`,
    );
}

export async function planTemplate(
  context: Context,
  { guest, config }: Subject,
  { template }: ConfigureInput,
): Promise<Edit[]> {
  // MCP hosts fill an unused boolean with false, so false means no change.
  if (!template || isTrue(config.template)) return [];
  if (guest.state !== 'stopped')
    throw new Failure('conflict', `${label(guest)} is ${guest.state}. Shut it down before making it a template.`);
  await refuseSnapshots(context, guest, 'it cannot become a template');
  await requirePrivileges(context, [`/vms/${guest.vmid}`], PRIVILEGES.template.guest);
  return [{ kind: 'template' }];
}
