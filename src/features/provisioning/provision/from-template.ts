import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { findGuest } from '../../../cluster/guests/find-guest.ts';
import { mergeSetting } from '../../../cluster/guests/setting-values.ts';
import { requireOnNewGuest } from '../../../cluster/new-guest.ts';
import { checkRequest } from '../../../cluster/schema/check.ts';
import { readStorages, storageNamed } from '../../../cluster/storage/storage.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { type Job, once } from '../../../jobs/job.ts';
import { slot } from '../../../jobs/slot.ts';
import { cidataDriveOf } from '../../../pve/cidata.ts';
import { appliedAddressesOf, CLOUD_INIT_KEY, overrideOf } from '../../../pve/cloud-init.ts';
import { type Disk, disksOf, type GuestConfig, hasCloudInit, numbered } from '../../../pve/guest-config.ts';
import type { Privilege } from '../../../pve/privileges.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import { asText } from '../../../pve/values.ts';
import {
  applyEdit,
  configAfter,
  configureWork,
  type Edit,
  keysOf,
  planSettings,
  planSteps,
  readSettings,
  type Subject,
  targetBytes,
} from '../../guests/configure/index.ts';
import { planClone } from '../clone/index.ts';
import {
  checkNodeResources,
  deviceSettings,
  findDevices,
  type GivenConfig,
  readNodeResources,
  refuseExistingVolumes,
} from '../create-guest/index.ts';
import { asTexts, type ProvisionInput, settingsFor, tagsOf } from './input.ts';
import { isReachable } from './numbering.ts';
import type { Origin } from './origin.ts';
import { PRIVILEGES } from './privileges.ts';
import { withCidataDrive } from './user-data/plan.ts';
import type { BuildPlan } from './work.ts';

const EDITS = slot('edits', configureWork);

type Growth = Extract<BuildPlan, { by: 'clone' }>['grow'];

/** These cover the settings that have a parameter. Proxmox checks the rest of `config` when it is sent. */
const NEEDS_BY_KEY: [keys: RegExp, needed: readonly Privilege[]][] = [
  [/^(cores|sockets|cpu)$/, PRIVILEGES.cores.guest],
  [/^(memory|swap|balloon)$/, PRIVILEGES.memory.guest],
  [/^net\d+$/, PRIVILEGES.network.guest],
  [/^(hostpci|usb)\d+$/, PRIVILEGES.devices.guest],
  [/^((ide|sata|scsi|virtio|mp)\d+|rootfs)$/, PRIVILEGES.disk.guest],
];

function bootDisk(config: GuestConfig): Disk | undefined {
  const disks = disksOf(config).filter(({ role, key }) => role === 'data' && !/^(efidisk|tpmstate)/.test(key));
  const order =
    parseProperties(String(config.boot ?? ''))
      .get('order')
      ?.split(';') ?? [];
  const ranked = ['rootfs', ...order, config.bootdisk].flatMap((key) => disks.filter((disk) => disk.key === key));
  return ranked[0] ?? disks[0];
}

function growthOf({ guest, config }: Subject, size: string | undefined): Growth {
  if (!size) return undefined;
  const disk = bootDisk(config);
  if (!disk) throw new Failure('invalid_input', `${label(guest)} has no disk to grow. Omit disk.`);
  const bytes = targetBytes(disk, size);
  return bytes === disk.bytes ? undefined : { disk: disk.key, bytes };
}

/** The writes that turn a copy of the template into the guest that was asked for. */
async function editsFor(context: Context, subject: Subject, wanted: GivenConfig, grow: Growth): Promise<Edit[]> {
  const { config } = subject;
  // Cloud-init leaves a NIC without an ipconfig unconfigured.
  const own = asText(config.cicustom);
  const cicustom = 'cicustom' in wanted ? mergeSetting('vm', 'cicustom', own, asText(wanted.cicustom)) : own;
  const after = { ...config, ...asTexts(wanted), cicustom };
  const needsDhcp =
    hasCloudInit(after) && 'net0' in config && !('ipconfig0' in config) && !overrideOf(after, 'ipconfig0');
  const set = { ...(needsDhcp && { ipconfig0: 'ip=dhcp' }), ...wanted };
  const edits = await planSettings(context, subject, { vmid: String(subject.guest.vmid), set });
  return grow ? [...edits, { kind: 'resize', ...grow }] : edits;
}

function refuseUnsettable({ guest, config: before }: Subject, wanted: GivenConfig, after: GuestConfig): void {
  if (guest.type === 'container' && ('sshkeys' in wanted || 'ssh-public-keys' in wanted))
    throw new Failure(
      'invalid_input',
      "Proxmox takes a container's ssh_keys only with an image, not for a clone. Give an image as from, or add the keys with run.",
    );
  const lost = Object.keys(wanted).filter((key) => CLOUD_INIT_KEY.test(key) && wanted[key] !== 'ip=dhcp');
  if (guest.type === 'vm' && lost.length > 0 && !hasCloudInit(after)) {
    if (cidataDriveOf(after))
      throw new Failure(
        'invalid_input',
        `${label(guest)} was set up from user_data, so ${joinFirst(lost)} would have no effect. Give user_data too, even if it is only "#cloud-config".`,
      );
    const slot = ['ide2', 'ide0', 'ide1', 'ide3'].find((key) => !(key in before)) ?? 'sata5';
    throw new Failure(
      'invalid_input',
      `${label(guest)} has no cloud-init drive, so ${joinFirst(lost)} would have no effect. Omit ip, user and ssh_keys; or, if cloud-init is installed in it, add the drive with config {"${slot}":"${bootDisk(before)?.storage ?? 'STORAGE'}:cloudinit"}.`,
    );
  }
  const inherited = appliedAddressesOf(after).find(
    ({ key, property }) => !parseProperties(asText(wanted[key])).has(property),
  );
  if (inherited) {
    const { key, property, cidr } = inherited;
    const remedy =
      key.endsWith('0') && property === 'ip' ? 'ip, as an address or dhcp' : `config {"${key}":"${property}=dhcp"}`;
    throw new Failure(
      'conflict',
      `${label(guest)} would hand its static address ${cidr} to every clone. Give ${remedy}.`,
    );
  }
}

/** Options alone, as in `discard=on`, are merged into the clone's own disk. */
function refuseSharedDisks({ guest, config }: Subject, wanted: GivenConfig): void {
  const texts = asTexts(wanted);
  const named = disksOf(texts).filter(({ volume }) => volume);
  refuseExistingVolumes(
    { type: guest.type, storage: bootDisk(config)?.storage ?? 'STORAGE' },
    Object.fromEntries(named.map(({ key }) => [key, texts[key] ?? ''])),
  );
}

function refuseInheritedGateway({ guest }: Subject, wanted: GivenConfig, after: GuestConfig): void {
  for (const { key, property, cidr } of appliedAddressesOf(after)) {
    const name = property.replace('ip', 'gw');
    const gateway = parseProperties(asText(after[key])).get(name);
    if (!gateway || parseProperties(asText(wanted[key])).has(name) || isReachable(gateway, cidr)) continue;
    throw new Failure(
      'conflict',
      `${label(guest)} would hand on its gateway ${gateway}, which is outside ${cidr}. Give ${key.endsWith('0') ? 'gateway' : `${name} in config.${key}`}.`,
    );
  }
}

function spaceOf(
  config: GuestConfig,
  grow: Growth,
  { linked, to }: { linked: boolean; to?: string },
): Map<string, number> {
  const space = new Map<string, number>();
  for (const { key, role, storage = '', bytes = 0 } of disksOf(config)) {
    const own = (key === grow?.disk ? grow.bytes : bytes) - (linked ? bytes : 0);
    if (role === 'data') space.set(to ?? storage, (space.get(to ?? storage) ?? 0) + own);
  }
  return space;
}

/** The settings that add `devices` beside those of the template and of `config`. */
async function devicesFor(
  context: Context,
  { guest, config }: Subject,
  input: ProvisionInput,
): Promise<Record<string, string>> {
  const wanted = await findDevices(context, guest.type, input.devices);
  const given = Object.entries(asTexts(input.config ?? {}))
    .filter(([key]) => wanted.length > 0 && /^(machine|(hostpci|usb)\d+)$/.test(key))
    .map(([key, value]) => [key, mergeSetting('vm', key, asText(config[key]), value)] as const);
  return deviceSettings(wanted, { ...config, ...Object.fromEntries(given) });
}

async function readSubject(
  context: Context,
  guest: Subject['guest'],
  wanted: () => GivenConfig,
  hasUserData: boolean,
): Promise<Subject & { hadUserData: boolean }> {
  const { config, settings } = await readSettings(context, guest, []);
  return {
    guest,
    settings,
    hadUserData: cidataDriveOf(config) !== undefined,
    config: hasUserData && guest.type === 'vm' ? withCidataDrive(config, asTexts(wanted())) : config,
  };
}

export async function templateOrigin(context: Context, input: ProvisionInput): Promise<Origin> {
  const { guest: template } = await findGuest(context, input.from);
  if (!template.template)
    throw new Failure(
      'invalid_input',
      `${label(template)} is not a template. Give a template or an image, or copy it with pve_clone.`,
    );
  const { type } = template;
  const { storage, pool } = input;
  const subject = await readSubject(
    context,
    template,
    () => settingsFor(input, type, undefined),
    Boolean(input.user_data),
  );
  const grow = growthOf(subject, input.disk);
  const devices = await devicesFor(context, subject, input);
  const storages = await readStorages(context, template.node);
  const isShared = disksOf(subject.config).every(
    (disk) => !disk.storage || storageNamed(storages, disk.storage)?.shared,
  );
  // Each clone gets MAC addresses of its own, which the plan cannot know.
  for (const [key] of numbered(subject.config, 'net'))
    subject.settings[key] = mergeSetting(type, key, subject.settings[key], 'macaddr=,hwaddr=');
  const before = { ...subject.settings, digest: undefined };

  return {
    type,
    hadUserData: subject.hadUserData,
    home: isShared ? undefined : template.node,
    async draft(context, { name, node, ip, acceptId }) {
      const set = { ...settingsFor(input, type, ip), ...devices };
      refuseSharedDisks(subject, set);
      const edits = await editsFor(context, { ...subject, settings: before }, set, grow);
      const config = configAfter(subject, edits);
      refuseUnsettable(subject, set, config);
      refuseInheritedGateway(subject, set, config);
      const options = { vmid: String(template.vmid), name, target: node, storage, pool, tags: tagsOf(input) };
      const { work, vmid, steps } = await planClone(options, context, acceptId);
      const guest = { vmid, name, node, type, state: 'stopped' };
      const setup = edits.flatMap((edit) => planSteps(guest, edit, before, { vmid: String(vmid), set }));
      for (const { request } of setup) if (request) await checkRequest(context, request);
      const needed = NEEDS_BY_KEY.filter(([keys]) => edits.flatMap(keysOf).some((key) => keys.test(key)));
      await requireOnNewGuest(
        context,
        { vmid, pool: work.pool },
        needed.flatMap(([, privileges]) => privileges),
      );
      await checkNodeResources(context, await readNodeResources(context, node), type, asTexts(config));
      return {
        guest,
        recipe: { by: 'clone', work, grow, devices },
        steps: [...steps, ...setup],
        config,
        space: spaceOf(config, grow, { linked: work.linked, to: storage }),
      };
    },
  };
}

/** Merges the wanted settings into the clone's own config, which has its own MAC addresses and volumes. */
export async function setUpClone(
  job: Job,
  guest: GuestSummary,
  wanted: () => GivenConfig,
  grow: Growth,
  hasUserData: boolean,
): Promise<void> {
  const work = await once(job, EDITS, async () => {
    const subject = await readSubject(job, guest, wanted, hasUserData);
    const edits = await editsFor(job, subject, wanted(), grow);
    return { edits, before: Object.fromEntries(edits.flatMap(keysOf).map((key) => [key, subject.settings[key]])) };
  });
  const input = (): { vmid: string; set: GivenConfig } => ({ vmid: String(guest.vmid), set: wanted() });
  for (const edit of work.edits) await applyEdit({ ...job, input }, guest, work, edit);
}
