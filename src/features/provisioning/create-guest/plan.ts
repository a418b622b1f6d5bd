import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { checkGuestName, refuseNameInUse } from '../../../cluster/guests/names.ts';
import { readInventory } from '../../../cluster/inventory.ts';
import { checkPool, freeId, idTaken, isFreeId, requireOnNewGuest } from '../../../cluster/new-guest.ts';
import { type Candidate, NewGuestNodes } from '../../../cluster/placement/new-guests.ts';
import { onlineNodes } from '../../../cluster/placement/nodes.ts';
import { checkRequest } from '../../../cluster/schema/check.ts';
import { chooseDiskStorage } from '../../../cluster/storage/choice.ts';
import { withFormats } from '../../../cluster/storage/formats.ts';
import { mayBeOciImage, requireOciSupport } from '../../../cluster/storage/oci.ts';
import { Failure } from '../../../core/errors.ts';
import { formatSize } from '../../../core/units.ts';
import { REDACTED } from '../../../guard/redaction.ts';
import type { Plan, PlanStep } from '../../../jobs/operation.ts';
import { disksOf } from '../../../pve/guest-config.ts';
import type { Privilege } from '../../../pve/privileges.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import { splitList } from '../../../pve/values.ts';
import { requestFor, shown, warnOfIgnoredSettings, wordsFor } from '../../guests/configure/index.ts';
import { powerStep } from '../../guests/power/index.ts';
import { overrideStep, planApplication } from './application.ts';
import { asksForKey, planKeyPress } from './boot-prompt.ts';
import { deviceSettings, findDevices } from './devices.ts';
import { chooseInstallerHardware, VIRTIO } from './drivers.ts';
import { checkImageKind, findImage, type Image, readImageSize } from './image.ts';
import { type Import, layOutImport, prepareImport } from './import.ts';
import { isImportSource, isOnEsxi } from './import-source.ts';
import { checkNodeResources, defaultBridge, readNodeResources } from './node-resources.ts';
import { type Os, ostypeOf } from './os.ts';
import { PRIVILEGES } from './privileges.ts';
import { DEFAULT_DISK_BYTES, type GivenConfig, settingsOf, sizeOf } from './settings.ts';
import { WINDOWS_DISK_BYTES, warnOfWindowsTraps } from './windows.ts';
import { type CreationWork, createRequest, factsOf, finishingEdits, summaryOfNew } from './work.ts';

export interface CreateInput {
  type: GuestAddress['type'];
  name: string;
  image?: string;
  os?: Os;
  devices?: string[];
  newid?: number;
  node?: string;
  /** The caller has chosen `node`, and checks its room itself. */
  isPlaced?: boolean;
  /** The caller gives it user data, which may set up a login. */
  hasUserData?: boolean;
  cores?: number;
  memory?: string;
  disk?: string;
  storage?: string;
  bridge?: string;
  vlan?: number;
  pool?: string;
  config?: GivenConfig;
  start?: boolean;
}

/** An import may leave the name to its source. */
export type CreateCall = Omit<CreateInput, 'name'> & { name?: string };

/** Matches the container settings that need another privilege than VM.Config.Options. */
const NOT_AN_OPTION =
  /^(cores|cpulimit|cpuunits|memory|swap|rootfs|(mp|net|dev)\d+|hostname|nameserver|searchdomain|unprivileged|features|password|ssh-public-keys)$/;

function privilegesFor({ type, start, tags, overrides }: CreationWork, settings: Record<string, string>): Privilege[] {
  const hasCdrom = disksOf(settings).some(({ role }) => role === 'cdrom' || role === 'cloudinit');
  const hasOptions = tags.length > 0 || overrides || Object.keys(settings).some((key) => !NOT_AN_OPTION.test(key));
  return [
    ...PRIVILEGES.main.guest,
    ...(type === 'vm' ? PRIVILEGES.vm.guest : []),
    ...(hasOptions ? PRIVILEGES.options.guest : []),
    ...(hasCdrom ? PRIVILEGES.cdrom.guest : []),
    ...(start ? PRIVILEGES.start.guest : []),
  ];
}

function warnOfWhatIsMissing(
  context: Context,
  image: Image | undefined,
  settings: Record<string, string>,
  hasUserData = false,
): void {
  if (image?.content === 'import' && !isImportSource(image.volid)) {
    const hasLogin = hasUserData || ['sshkeys', 'cipassword', 'cicustom'].some((key) => key in settings);
    context.warn(
      `running commands in the guest needs qemu-guest-agent, which many cloud images lack.${hasLogin ? '' : ' Nobody can log in to it unless you set sshkeys or cipassword.'}`,
    );
  }
}

function stepsOf(work: CreationWork, vmid: number, { image, config = {} }: CreateInput): PlanStep[] {
  const guest = summaryOfNew(work, vmid);
  const lines = Object.entries(work.settings).map(([key, value]) => `${key}: ${value ?? REDACTED}`);
  // The paths of a source's disks are long, and a long step is cut when it is shown.
  const copies = image && isImportSource(image) ? lines.filter((line) => /^\w+: \S+,import-from=/.test(line)) : [];
  const settings = lines.filter((line) => !copies.includes(line));
  return [
    {
      vmid,
      action: `create the ${work.type} ${label(guest)} on ${work.node}${image ? ` from ${image}` : ''}${work.newid ? '' : ' (the id may change, as it is not reserved)'}`,
      before: 'absent',
      after: settings.join('; '),
      request: createRequest(work, vmid, () => config),
    },
    ...copies.map((line) => ({ vmid, action: `import ${line}` })),
    ...finishingEdits(work).map((edit) => ({ vmid, action: wordsFor(edit), request: requestFor(guest, edit, String) })),
    ...(work.overrides ? [overrideStep(guest, work.overrides, config)] : []),
    ...(work.start ? [{ vmid, action: `start ${label(guest)}`, request: powerStep(guest, 'start').request }] : []),
  ];
}

/** What depends on the node. */
interface Layout {
  node: string;
  storage: string;
  settings: Record<string, string>;
  givenTags?: string;
  diskBytes: number;
  growTo?: number;
  growDisk?: string;
}

async function layOutImported(
  context: Context,
  input: CreateInput,
  imported: Import,
  node: string,
): Promise<Candidate<Layout>> {
  const site = await readNodeResources(context, node);
  const { settings: all, space, ...rest } = await layOutImport(context, input, imported, site);
  const { tags: givenTags, ...merged } = all;
  const settings = await withFormats(context, merged, () => site.storages);
  await checkNodeResources(context, site, 'vm', settings);
  return { plan: { ...rest, node, settings, givenTags }, config: settings, storages: site.storages, space };
}

async function layOut(
  context: Context,
  input: CreateInput,
  image: Image | undefined,
  node: string,
): Promise<Candidate<Layout>> {
  const { type, cores, vlan, config = {} } = input;
  const [memoryBytes, wantedBytes] = [sizeOf('memory', input.memory), sizeOf('disk', input.disk)];
  const site = await readNodeResources(context, node);
  const isCloud = image?.content === 'import';
  const imageBytes = isCloud ? ((await readImageSize(context, image, site.node)) ?? 0) : undefined;
  const ostype = ostypeOf(input);
  const diskBytes = wantedBytes ?? imageBytes ?? (ostype === 'win11' ? WINDOWS_DISK_BYTES : DEFAULT_DISK_BYTES[type]);
  if (imageBytes && diskBytes < imageBytes)
    throw new Failure(
      'invalid_input',
      `the image holds a disk of ${formatSize(imageBytes)}. Give a larger disk, or omit it.`,
    );
  const storage = input.storage ?? (await chooseDiskStorage(context, site, type, diskBytes));
  const bridge = input.bridge ?? defaultBridge(site);
  const installer = type === 'vm' ? await chooseInstallerHardware(context, input, image, node) : VIRTIO;
  const hardware = { type, image, cores, memoryBytes, diskBytes, storage, bridge, vlan, ostype, installer };
  const { tags: givenTags, ...merged } = settingsOf(hardware, config);
  const settings = type === 'vm' ? await withFormats(context, merged, () => site.storages) : merged;
  await checkNodeResources(context, site, type, settings);
  if (type === 'vm') warnOfWindowsTraps(context, { os: input.os, image, settings, storages: site.storages });
  const growTo = isCloud && diskBytes > (imageBytes ?? 0) ? diskBytes : undefined;
  const plan = { node, storage, settings, givenTags, diskBytes, growTo, growDisk: growTo ? installer.disk : undefined };
  return { plan, config: settings, storages: site.storages, space: new Map([[storage, diskBytes]]) };
}

/** Reads only. `acceptId` lets a plan for several guests show a different free id for each. */
export async function planCreation(
  call: CreateCall,
  context: Context,
  acceptId?: (vmid: number) => boolean,
): Promise<Plan<CreationWork> & { vmid: number; diskBytes: number; storage: string }> {
  const { type, newid, config = {}, start = false } = call;
  if (call.name !== undefined) checkGuestName(call.name);
  ostypeOf(call);
  const devices = await findDevices(context, type, call.devices);
  if (type === 'container' && !call.image)
    throw new Failure('invalid_input', 'a container needs image, a container template. pve_download fetches one.');
  const inventory = await readInventory(context, { probe: () => !call.node });
  const image = call.image ? await findImage(context, inventory, call.image, call.node) : undefined;
  if (image) checkImageKind(context, image, type);
  const imported = image && isImportSource(image.volid) ? await prepareImport(context, inventory, image) : undefined;
  const name = call.name ?? imported?.source.name;
  if (!name) throw new Failure('invalid_input', 'name is required, unless image is an OVA or an ESXi guest.');
  const input = { ...call, name };
  if (newid === undefined) refuseNameInUse(context, inventory, name);
  else if (!(await isFreeId(context, newid))) throw idTaken(newid);

  const consider = async (node: string, on: Context): Promise<Candidate<Layout>> => {
    const candidate = await (imported ? layOutImported(on, input, imported, node) : layOut(on, input, image, node));
    const settings = { ...candidate.plan.settings, ...deviceSettings(devices, candidate.plan.settings) };
    return { ...candidate, config: settings, plan: { ...candidate.plan, settings } };
  };
  const request = {
    name,
    type,
    nodes: image?.nodes ?? onlineNodes(inventory, input.node),
    isNamed: Boolean(input.node),
    starts: start,
  };
  const { node, storage, givenTags, diskBytes, growTo, growDisk, ...layout } =
    input.node && input.isPlaced
      ? (await consider(input.node, context)).plan
      : await new NewGuestNodes(context, inventory).choose(request, consider);

  const isOci = image && mayBeOciImage(image.volid);
  if (isOci) await requireOciSupport(context, node);
  const { settings, overrides } = isOci
    ? planApplication(context, layout.settings, config)
    : { ...layout, overrides: undefined };

  const asked = { type, name, pool: input.pool, tags: splitList(givenTags) };
  const placement = context.api.bounds.place(factsOf(asked), newid);
  const stored = Object.entries(settings).map(
    ([key, value]) => [key, key in config && shown(key, value) !== value ? null : value] as const,
  );
  const work: CreationWork = {
    ...asked,
    newid,
    node,
    pool: placement.pool,
    tags: [...asked.tags, ...placement.tags],
    settings: { ...Object.fromEntries(stored), ...(type === 'container' && { ostemplate: image?.volid ?? '' }) },
    growTo,
    growDisk,
    esxiSource: image && isOnEsxi(image.volid) ? image.volid : undefined,
    overrides,
    start,
  };
  if (work.pool) await checkPool(context, work.pool);
  const vmid = newid ?? (await freeId(context, factsOf(work), acceptId));
  const creation = createRequest(work, vmid, () => config);
  // Our own defaults need no check, which saves most calls the schema's download.
  if (Object.values(config).some((value) => value !== '')) await checkRequest(context, creation);
  await requireOnNewGuest(context, { vmid, pool: work.pool }, privilegesFor(work, settings));
  warnOfWhatIsMissing(context, image, settings, input.hasUserData);
  if (type === 'vm') warnOfIgnoredSettings(context, name, settings, ['name', ...Object.keys(config)]);
  const steps = stepsOf(work, vmid, { ...input, image: image?.volid });
  const keyPress = asksForKey(settings)
    ? await planKeyPress(context, summaryOfNew(work, vmid), work, steps)
    : undefined;
  if (keyPress) steps.push(keyPress);
  return { work: { ...work, pressesKey: keyPress && true }, vmid, diskBytes, storage, steps };
}
