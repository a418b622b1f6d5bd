import { type GuestSummary, guestSummary, label, readConfig, readGuest, summaryOf } from '../../../cluster/guest.ts';
import { isSameSetting } from '../../../cluster/guests/setting-values.ts';
import { isFreeId } from '../../../cluster/new-guest.ts';
import { Failure } from '../../../core/errors.ts';
import { confirmArrival, hasArrived, noteCreation, reserveName, withNewId } from '../../../jobs/guests/new-guest.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { flagSlot, slot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { TRANSIENT_LOCK } from '../../../pve/errors.ts';
import { parseDisk } from '../../../pve/guest-config.ts';
import { type Edit, requestFor, wordsFor } from '../../guests/configure/index.ts';
import { powerStep } from '../../guests/power/index.ts';
import { applyOverrides } from './application.ts';
import { startAndPressKey } from './boot-prompt.ts';
import { confirmSourceStayedOff } from './import.ts';
import { readStoppedSource } from './import-source.ts';
import { type CreateCall, planCreation } from './plan.ts';
import type { GivenConfig } from './settings.ts';
import { type CreationWork, createRequest, creationWork, factsOf, finishingEdits, summaryOfNew } from './work.ts';

const ARRIVED = flagSlot('born');
const SOURCE_OFF = flagSlot('source-off');
const OVERRIDDEN = flagSlot('finished/overrides');
const FINISHED_GUEST = slot('guest', guestSummary);

async function finish(job: Job, guest: GuestSummary, edit: Edit): Promise<boolean> {
  const tookEffect = async (): Promise<boolean> => {
    const config = await readConfig(job, guest);
    if (edit.kind === 'resize') return (parseDisk(edit.disk, String(config[edit.disk]))?.bytes ?? 0) >= edit.bytes;
    return edit.kind === 'config' && isSameSetting('tags', edit.set.tags ?? '', String(config.tags ?? ''));
  };
  const words = `${wordsFor(edit)} of ${label(guest)}`;
  // The imported disk may already be large enough.
  if (await tookEffect()) return true;
  await write(job, edit.kind, { request: requestFor(guest, edit, String), doing: words, did: words, tookEffect });
  if (await tookEffect()) return true;
  throw new Failure('failed', `Proxmox reported success, but did not ${words}. Use pve_configure.`);
}

/** Creates the guest of a plan. `config` is called only to get its secrets for the request. */
export async function beginCreation(job: Job, work: CreationWork, config: () => GivenConfig): Promise<GuestSummary> {
  if (work.newid === undefined) await reserveName(job, work.name);
  const vmid = await withNewId(job, { wanted: work.newid, facts: factsOf(work) }, (newid, lost) => {
    const guest = summaryOfNew(work, newid);
    return write(job, `create/${newid}`, {
      async request() {
        if (work.esxiSource) await readStoppedSource(job, work.node, work.esxiSource);
        return createRequest(work, newid, config);
      },
      at: guest,
      types: ['qmcreate', 'vzcreate'],
      doing: `creating ${label(guest)}`,
      did: `made ${label(guest)} on ${work.node}`,
      isTransient: (reason) => !lost.test(reason) && TRANSIENT_LOCK.test(reason),
      tookEffect: () => hasArrived(job, guest),
      mayResend: () => isFreeId(job, newid),
    });
  });
  const guest = summaryOfNew(work, vmid);
  await once(job, ARRIVED, async () => {
    await confirmArrival(job, guest);
    await noteCreation(job, guest);
    return true;
  });
  return guest;
}

/** Tags the new guest, grows its disk, and starts it if the plan says so. */
export async function finishCreation(
  job: Job,
  work: CreationWork,
  vmid: number,
  config: () => GivenConfig,
): Promise<GuestSummary> {
  const guest = summaryOfNew(work, vmid);
  const { esxiSource, overrides } = work;
  if (esxiSource) await once(job, SOURCE_OFF, () => confirmSourceStayedOff(job, guest, esxiSource));
  for (const edit of finishingEdits(work))
    await once(job, flagSlot(`finished/${edit.kind}`), () => finish(job, guest, edit));
  if (overrides) await once(job, OVERRIDDEN, () => applyOverrides(job, guest, overrides, config));
  const start = (): Promise<GuestSummary> => powerStep(guest, 'start').run(job);
  return once(job, FINISHED_GUEST, async () => {
    if (!work.start) return summaryOf(await readGuest(job, guest));
    return work.pressesKey ? startAndPressKey(job, guest, start) : start();
  });
}

export const createGuest: Operation<CreateCall, CreationWork, GuestSummary> = {
  work: creationWork,
  plan: (input, context) => planCreation(input, context),
  async apply(work, job) {
    const config = (): GivenConfig => job.input().config ?? {};
    const { vmid } = await beginCreation(job, work, config);
    return finishCreation(job, work, vmid, config);
  },
};
