import * as z from 'zod';
import type { Context } from '../../../../cluster/context.ts';
import { type GuestSummary, label } from '../../../../cluster/guest.ts';
import { holdsAll, requirePrivileges } from '../../../../cluster/permissions.ts';
import { rankStorages } from '../../../../cluster/storage/choice.ts';
import { readStorages } from '../../../../cluster/storage/storage.ts';
import { checkUploadRoom, type Receiver, roomNeeded } from '../../../../cluster/storage/upload-room.ts';
import { attempt, Failure } from '../../../../core/errors.ts';
import type { PlanStep } from '../../../../jobs/operation.ts';
import { plannedUpload } from '../../../../jobs/upload.ts';
import { updateConfigRequest } from '../../../../pve/api/guest-changes.ts';
import { getNodeDns } from '../../../../pve/api/nodes.ts';
import { cidataDriveOf, cidataName, cidataSetting } from '../../../../pve/cidata.ts';
import { appliedAddressesOf } from '../../../../pve/cloud-init.ts';
import { disksOf, type GuestConfig, hasCloudInit, isWindows } from '../../../../pve/guest-config.ts';
import { path } from '../../../../pve/request.ts';
import { asText, splitList } from '../../../../pve/values.ts';
import { cidataDeletion, whyUndeletable } from '../../../guests/destroy/index.ts';
import type { GivenConfig } from '../../create-guest/index.ts';
import { type Resolver, resolver } from './network.ts';
import { USER_DATA_NEEDS } from './privileges.ts';

/** The most that the ISO takes beside the user data: its padding, its tables and the files that we add. */
const ISO_OVERHEAD = 400 * 1024;

const ISO_WORDS = { file: 'the ISO with user_data', ifReceiverIsFull: 'or connect to another node' };

/** How one VM gets its user data. The text is never stored. */
export const cidataWork = z.object({
  storage: z.string(),
  /** The key of the drive that takes the ISO. */
  drive: z.string(),
  dns: resolver.optional(),
  whyUndeletable: z.string().optional(),
  /** The job expects to see the end of cloud-init, after which it ejects the ISO. */
  isWatched: z.boolean(),
  /** The agent may answer only when cloud-init has installed it. */
  installsAgent: z.boolean(),
  /** The template was itself set up from user data, and may still hold on to that. */
  isSecondUse: z.boolean(),
});

export type CidataWork = z.infer<typeof cidataWork>;

export interface UserDataCall {
  text: string;
  from: string;
  count: number;
  storage?: string;
  receiver: Receiver;
  /** The call's settings, in Proxmox's keys. */
  given: GivenConfig;
}

/** Refuses malformed user data, and warns of what is doubtful in it. */
export async function checkUserData(context: Context, text: string): Promise<void> {
  const { parseUserData } = await import('./builder.ts');
  for (const warning of parseUserData(text).warnings) context.warn(warning);
}

/** The config with a stand-in for the ISO, so that checks of cloud-init's settings find a drive. */
export function withCidataDrive(config: GuestConfig, given: GuestConfig): GuestConfig {
  if (hasCloudInit({ ...config, ...given })) return config;
  // The kernels of some cloud images have no SATA driver, which IDE needs on q35.
  const keys = ['scsi0' in config ? ['scsi1', 'scsi2', 'scsi30'] : [], 'ide2', 'ide0', 'ide1', 'ide3', 'sata5'].flat();
  const drive = cidataDriveOf(config)?.key ?? keys.find((key) => !(key in config || key in given));
  if (!drive)
    throw new Failure('conflict', 'the template has no free drive for user_data. Remove one of its CD drives.');
  return { ...config, [drive]: cidataSetting('cidata-cloudinit') };
}

function refuseUnfit({ type }: GuestSummary, config: GuestConfig, { from }: UserDataCall): string {
  const refuse = (why: string): never => {
    throw new Failure('invalid_input', why);
  };
  if (type === 'container')
    refuse('user_data needs cloud-init, which Proxmox gives only to VMs. Use run for a container.');
  if (isWindows(config))
    refuse(`user_data is for cloud-init, and ${from} is Windows. Omit user_data, then use pve_agent_exec.`);
  if (config.cicustom)
    refuse(
      `user_data would replace the snippets of cicustom (${config.cicustom}), which Proxmox cannot read out. Put what they hold into user_data, and give config {"cicustom":""}.`,
    );
  const drive = disksOf(config).find(({ role }) => role === 'cloudinit');
  return (
    drive?.key ?? refuse('user_data takes the place of the cloud-init drive, which config removes. Leave that key out.')
  );
}

/**
 * Of the storages with room, prefers one from which the ISO can be deleted. Then it prefers a shared one if the ISO will
 * stay in the drive, where a local one would block migration, and otherwise a local one.
 */
async function chooseStorage(
  context: Context,
  node: string,
  { text, storage: wanted, receiver }: UserDataCall,
  staysInDrive: boolean,
): Promise<Pick<CidataWork, 'storage' | 'whyUndeletable'> & { shared?: boolean }> {
  const size = Buffer.byteLength(text) + ISO_OVERHEAD;
  const fitting = (await readStorages(context, node)).filter(
    ({ content, active }) => content.includes('iso') && active !== false,
  );
  const judged = await Promise.all(
    fitting.map(async (each) => ({
      ...each,
      mayUpload: await holdsAll(context, path`/storage/${each.storage}`, USER_DATA_NEEDS.storage),
      whyUndeletable: await whyUndeletable(context, each.storage),
    })),
  );
  const [best] = rankStorages(
    judged,
    (each) =>
      16 * Number(each.mayUpload) +
      8 * Number((each.avail ?? Infinity) >= roomNeeded(receiver, node, each, size)) +
      4 * Number(!each.whyUndeletable) +
      2 * Number(each.storage === wanted) +
      Number(Boolean(each.shared) === staysInDrive),
  );
  const aclPath = best ? path`/storage/${best.storage}` : '/storage';
  if (!best?.mayUpload)
    await requirePrivileges(context, [aclPath], USER_DATA_NEEDS.storage, 'user_data is uploaded as an ISO. ');
  if (!best)
    throw new Failure(
      'conflict',
      `user_data is uploaded as an ISO, and no storage on ${node} has the content type iso. Add that type to one, or give another node.`,
    );
  checkUploadRoom(context, receiver, { node, storage: best }, size, ISO_WORDS);
  return best;
}

async function readResolver(context: Context, node: string, config: GuestConfig): Promise<Resolver | undefined> {
  if (config.nameserver && config.searchdomain) return undefined;
  const dns = await attempt(getNodeDns(context.api, node));
  if (!(dns instanceof Failure))
    return { servers: [dns.dns1, dns.dns2, dns.dns3].flatMap((server) => server ?? []), search: splitList(dns.search) };
  if (dns.code === 'unreachable') throw dns;
  if (!config.nameserver && appliedAddressesOf(config).length > 0)
    context.warn(
      `the guest gets no DNS server, since that of ${node} could not be read: ${dns.message} Or give config.nameserver.`,
    );
  return undefined;
}

/** Plans one VM's ISO. `whyUnwatched` says why the end of cloud-init will not be seen, if it will not. */
export async function planCidata(
  context: Context,
  call: UserDataCall,
  { guest, config, isSecondUse }: { guest: GuestSummary & { name: string }; config: GuestConfig; isSecondUse: boolean },
  whyUnwatched: string | undefined,
): Promise<CidataWork> {
  const drive = refuseUnfit(guest, config, call);
  const { checkMerge, parseUserData } = await import('./builder.ts');
  const given = Object.keys(call.given).filter((key) => call.given[key] !== '');
  const wishes = { name: guest.name, config, password: asText(call.given.cipassword) || undefined };
  for (const warning of checkMerge(parseUserData(call.text), wishes, given, call.count)) context.warn(warning);
  const { storage, shared, whyUndeletable } = await chooseStorage(
    context,
    guest.node,
    call,
    whyUnwatched !== undefined,
  );
  const readable = `where other users of the storage can read it${wishes.password ? ' and the hash of cipassword' : ''}`;
  if (whyUnwatched)
    context.warn(
      `the ISO with user_data will stay on ${storage}, ${readable}, and in ${drive}${shared ? '' : ', where it blocks migration'}, since ${whyUnwatched} When cloud-init is done, set ${drive} to none with pve_configure, then delete the ISO.`,
    );
  else if (whyUndeletable)
    context.warn(
      `the ISO with user_data will be ejected, but stay on ${storage}, ${readable}, since ${whyUndeletable}`,
    );
  return {
    storage,
    drive,
    dns: await readResolver(context, guest.node, config),
    whyUndeletable,
    isWatched: whyUnwatched === undefined,
    installsAgent: call.text.includes('qemu-guest-agent'),
    isSecondUse,
  };
}

/** The steps before the VM's start, and those after cloud-init. The ISO's real name depends on the VM. */
export function cidataSteps(
  guest: GuestSummary,
  { storage, drive, whyUndeletable, isWatched }: CidataWork,
): { before: PlanStep[]; after: PlanStep[] } {
  const { vmid, node } = guest;
  const filename = cidataName(vmid, '0'.repeat(12));
  const volume = `${storage}:iso/${filename}`;
  const upload: PlanStep = {
    vmid,
    action: `upload the user_data of ${label(guest)} to ${storage} on ${node}, as an ISO`,
    request: plannedUpload({ node, storage, content: 'iso', filename }),
    contingent: whyUndeletable ? [] : [cidataDeletion({ node, storage, volume })],
  };
  const attach: PlanStep = {
    vmid,
    action: `put that ISO in ${drive}, in place of Proxmox's cloud-init drive`,
    request: updateConfigRequest(guest, { [drive]: cidataSetting(volume) }),
  };
  const eject: PlanStep = {
    vmid,
    action: `eject the ISO from ${label(guest)}, and ${whyUndeletable ? `leave it on ${storage}` : 'delete it'}`,
    request: updateConfigRequest(guest, { [drive]: cidataSetting('none') }),
  };
  const stay = { vmid, action: `leave the ISO in ${drive} of ${label(guest)}, and on ${storage}` };
  return { before: [upload, attach], after: [isWatched ? eject : stay] };
}
