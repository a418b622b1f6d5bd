import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import {
  type GuestSummary,
  guestSummary,
  type LiveGuest,
  label,
  readConfig,
  refuseLocked,
} from '../../../cluster/guest.ts';
import { isFreeId } from '../../../cluster/new-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { until } from '../../../cluster/until.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { isSelector } from '../../../core/selector.ts';
import { joinFirst } from '../../../core/text.ts';
import { eachGuest, type GuestOperation, type ManyInput } from '../../../jobs/guests/each-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import { slot } from '../../../jobs/slot.ts';
import { wasSent, write } from '../../../jobs/write.ts';
import { destroyGuestRequest } from '../../../pve/api/guest-changes.ts';
import { getReplicationJobs } from '../../../pve/api/nodes.ts';
import { disksOf, nameIn } from '../../../pve/guest-config.ts';
import type { ApiRequest, GuestAddress } from '../../../pve/request.ts';
import { isTrue } from '../../../pve/values.ts';
import { isOwnedBy } from '../../../pve/volume-id.ts';
import { powerStep } from '../power/index.ts';
import { cidataDeletion, cidataIso, deleteCidata, describeStaying, planCidataDeletion } from './cidata.ts';
import { checkLinkedClones } from './linked-clones.ts';
import { PRIVILEGES } from './privileges.ts';

const REMOVAL = 'destroy';
const STOPPED = slot('stopped', guestSummary);

export interface DestroyInput extends ManyInput {
  stop?: boolean;
  purge?: boolean;
}

const destroyWork = z.object({ stop: z.boolean(), purge: z.boolean(), ha: z.boolean(), iso: cidataIso.optional() });

export function destroyRequest(guest: GuestAddress, purge: boolean): ApiRequest {
  return destroyGuestRequest(guest, { purge: purge || undefined });
}

export function removalWasSent(job: Job): boolean {
  return wasSent(job, REMOVAL);
}

/** Deletes a stopped guest, and checks that it is gone. */
export async function remove(job: Job, guest: GuestSummary, purge: boolean): Promise<void> {
  const step = { request: destroyRequest(guest, purge), at: guest, types: ['qmdestroy', 'vzdestroy'] };
  await write(job, REMOVAL, { ...step, doing: `destroying ${label(guest)}`, did: `destroyed ${label(guest)}` });
  const isGone = async (): Promise<true | undefined> => {
    if (await isFreeId(job, guest.vmid)) return true;
    // Someone may have taken the id at once.
    const config = await attempt(readConfig(job, guest));
    return config instanceof Failure
      ? config.code !== 'unreachable' || undefined
      : nameIn(config) !== guest.name || undefined;
  };
  if (!(await until(job, isGone, { forMs: 5000 })))
    throw new Failure('failed', `Proxmox reported success, but ${label(guest)} still exists.`);
}

async function refuseHaOrReplication(context: Context, guest: LiveGuest): Promise<void> {
  const jobs = await attempt(getReplicationJobs(context.api, guest.node, { guest: guest.vmid }));
  const ties = guest.ha
    ? 'is managed by HA'
    : Array.isArray(jobs) && jobs.length > 0
      ? 'has a replication job'
      : undefined;
  if (ties) throw new Failure('conflict', `${label(guest)} ${ties}. Give purge: true to remove it from that too.`);
}

export const destroyOne: GuestOperation<DestroyInput, z.infer<typeof destroyWork>, GuestSummary> = {
  work: destroyWork,

  async plan({ guest }, { vmid: wanted, stop = false, purge = false }, context) {
    const config = await readConfig(context, guest);
    if (isTrue(config.protection)) {
      throw new Failure(
        'conflict',
        `${label(guest)} has protection on, so nothing was changed. If it really should go, first lift that with pve_configure, set protection 0.`,
      );
    }
    // Proxmox deletes a hibernated VM as it is, with its saved memory.
    refuseLocked(guest, ['suspended']);
    const runs = guest.state !== 'stopped' && guest.state !== 'hibernated';
    if (runs && !stop)
      throw new Failure(
        'conflict',
        `${label(guest)} is ${guest.state}. Shut it down first, or give stop: true to cut its power.`,
      );
    await checkLinkedClones(context, guest, config, isSelector(wanted));
    if (!purge) await refuseHaOrReplication(context, guest);
    await requirePrivileges(
      context,
      [`/vms/${guest.vmid}`],
      [...PRIVILEGES.main.guest, ...(runs ? PRIVILEGES.stop.guest : [])],
    );

    const { vmid } = guest;
    const iso = await planCidataDeletion(context, guest, config);
    const work = { stop: runs, purge, ha: guest.ha !== undefined, iso };
    const stopping = {
      vmid,
      action: `stop ${label(guest)}`,
      before: guest.state,
      after: 'stopped',
      request: powerStep(guest, 'stop', work.ha).request,
    };
    const spared = disksOf(config)
      .filter((disk) => (disk.role === 'data' || disk.role === 'unused') && !isOwnedBy(vmid, disk))
      .map(({ key, volume }) => `${key} (${volume})`);
    const action = `delete ${label(guest)} with its disks${guest.state === 'hibernated' ? ', saved memory' : ''} and snapshots${spared.length > 0 ? `, but keep the data of ${joinFirst(spared)}` : ''}${purge ? ', and take it out of backup, replication and HA settings' : ''}`;
    return {
      work,
      steps: [
        ...(runs ? [stopping] : []),
        { vmid, action, before: 'present', after: 'gone', request: destroyRequest(guest, purge) },
        ...(iso
          ? [{ vmid, action: `delete ${iso.volume}, which holds its user_data`, request: cidataDeletion(iso) }]
          : []),
      ],
    };
  },

  async apply(guest, { stop, purge, ha, iso }, job) {
    if (stop) await once(job, STOPPED, () => powerStep(guest, 'stop', ha).run(job));
    await remove(job, guest, purge);
    job.undoable('destroy', { cannot: `the deletion of ${label(guest)}: only a backup can bring it back` });
    const whyStaying = iso && (await deleteCidata(job, iso));
    if (whyStaying) job.warn(describeStaying(iso, whyStaying));
    return { ...guest, state: 'destroyed' };
  },
};

export const destroy = eachGuest(destroyOne);
