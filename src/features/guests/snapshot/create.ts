import type { Context } from '../../../cluster/context.ts';
import {
  type GuestSummary,
  type LiveGuest,
  label,
  readConfig,
  readSnapshots,
  refuseLocked,
  supports,
} from '../../../cluster/guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, quote } from '../../../core/text.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { flagSlot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { createSnapshotRequest } from '../../../pve/api/guest-changes.ts';
import { disksOf } from '../../../pve/guest-config.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import { PRIVILEGES } from './privileges.ts';

const VERIFIED = flagSlot('snapshot/verified');

export interface NewSnapshot {
  name: string;
  description?: string;
  vmstate?: boolean;
}

const RESERVED = { vm: /^(current|pending)$/i, container: /^(current|vzdump)$/ };

export function checkSnapshotName(name: string): void {
  if (/^[a-z][\w-]{1,39}$/i.test(name)) return;
  throw new Failure(
    'invalid_input',
    `${quote(name)} cannot name a snapshot: use 2 to 40 letters, digits, hyphens and underscores, starting with a letter. Only delete takes a comma list.`,
  );
}

function requestFor(guest: GuestAddress, { name, description, vmstate }: NewSnapshot): ApiRequest {
  return createSnapshotRequest(guest, { snapname: name, description, vmstate: vmstate || undefined });
}

/** Finds every reason why the guest cannot get this snapshot, and gives the step that takes it. */
export async function planSnapshot(context: Context, guest: LiveGuest, snapshot: NewSnapshot): Promise<PlanStep> {
  const { name, vmstate } = snapshot;
  checkSnapshotName(name);
  if (RESERVED[guest.type].test(name))
    throw new Failure('invalid_input', `Proxmox reserves the snapshot name ${name}. Choose another.`);
  if (guest.template)
    throw new Failure('invalid_input', `${label(guest)} is a template, which takes no snapshots. Use pve_backup.`);
  refuseLocked(guest);
  const [existing, isSupported] = await Promise.all([
    readSnapshots(context, guest),
    supports(context, guest, 'snapshot'),
    requirePrivileges(context, [`/vms/${guest.vmid}`], PRIVILEGES.main.guest),
  ]);
  if (existing.some((other) => other.name === name))
    throw new Failure('conflict', `${label(guest)} already has a snapshot ${name}. Choose another name.`);
  if (!isSupported) {
    const disks = disksOf(await readConfig(context, guest)).filter(({ role }) => role === 'data');
    throw new Failure(
      'failed',
      `snapshot feature is not available for ${label(guest)}: one of ${joinFirst(disks.map(({ volume }) => volume))} cannot take snapshots, as raw files, thick LVM, LUNs and host paths cannot. Use pve_backup, or move that disk with pve_configure${guest.type === 'vm' ? ', which makes it qcow2 on a file storage, even the one that it is on' : ' to LVM-thin, ZFS or Ceph'}.`,
    );
  }
  const action = `take snapshot ${name} of ${label(guest)}${vmstate ? ', with its memory' : ''}`;
  return { vmid: guest.vmid, action, request: requestFor(guest, snapshot) };
}

/**
 * Takes a planned snapshot, checks that it exists, and notes how to undo it. `description` is called only when sending.
 */
export async function takeSnapshot(
  job: Job,
  guest: GuestSummary,
  { name, vmstate }: Omit<NewSnapshot, 'description'>,
  description: () => string | undefined = () => undefined,
): Promise<void> {
  const find = async (): Promise<{ snaptime?: number } | undefined> =>
    (await readSnapshots(job, guest)).find((snapshot) => snapshot.name === name);
  await once(job, VERIFIED, async () => {
    await write(job, 'snapshot', {
      request: () => requestFor(guest, { name, vmstate, description: description() }),
      at: guest,
      types: ['qmsnapshot', 'vzsnapshot'],
      doing: `taking snapshot ${name} of ${label(guest)}`,
      did: `took snapshot ${name} of ${label(guest)}`,
      tookEffect: async () => (await find()) !== undefined,
    });
    const taken = await find();
    if (!taken) throw new Failure('failed', `Proxmox reported success, but ${label(guest)} has no snapshot ${name}.`);
    job.undoable('snapshot', {
      vmid: guest.vmid,
      by: 'snapshot',
      args: { action: 'delete', name },
      left: { snapshot: { name, time: taken.snaptime } },
    });
    return true;
  });
}
