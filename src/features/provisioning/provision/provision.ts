import { label } from '../../../cluster/guest.ts';
import { limiter, mapLimited } from '../../../core/concurrency.ts';
import { joinFirst } from '../../../core/text.ts';
import { summarise } from '../../../jobs/fan-out.ts';
import { DEFAULT_PARALLEL, fanOutGuests, GUESTS, type GuestResult } from '../../../jobs/guests/each-guest.ts';
import { reserveName } from '../../../jobs/guests/new-guest.ts';
import { type Job, once, partOf } from '../../../jobs/job.ts';
import type { Operation } from '../../../jobs/operation.ts';
import { flagSlot } from '../../../jobs/slot.ts';
import { reserveAddresses } from './address-use.ts';
import { BringUp } from './bring-up.ts';
import { OTHER_NAME, reportExisting } from './earlier.ts';
import type { ProvisionInput } from './input.ts';
import { planProvision } from './plan.ts';
import { type Item, type ProvisionWork, provisionWork, STEPS } from './work.ts';

const RESERVED = flagSlot('reserved');

/** How many guests are under way at once. */
const IN_FLIGHT = 12;

/** A claim only excludes other jobs, so this keeps the guests of one job from taking the same id. */
function idSharing(job: Job, items: readonly Item[]): (item: Item) => Job['claim'] {
  const owners = new Map(items.map((item) => [`id ${item.guest.vmid}`, item]));
  return (item) => (what) => {
    if ((owners.get(what) ?? item) !== item) return job.id;
    owners.set(what, item);
    return job.claim(what);
  };
}

function warnOfShortfalls(job: Job, results: readonly GuestResult[]): void {
  const unverified = results.filter(({ verified }) => verified === false);
  if (unverified.length > 0) job.warn(`running but unverified: ${joinFirst(unverified.map(label))}.`);
  const failedRuns = results.filter(({ stdout, exit_code }) => stdout !== undefined && exit_code !== 0);
  if (failedRuns.length > 0)
    job.warn(`run did not exit 0 in ${joinFirst(failedRuns.map(label))}. No guest is removed for that.`);
}

export const provision: Operation<ProvisionInput, ProvisionWork, object> = {
  work: provisionWork,
  plan: planProvision,

  async apply(work, job) {
    const { items } = work;
    await once(job, RESERVED, async () => {
      for (const { guest } of items)
        await reserveName(partOf(job, String(guest.vmid)), guest.name, { remedy: OTHER_NAME });
      await reserveAddresses(
        job,
        items.flatMap(({ statics }) => statics),
      );
      return true;
    });
    let stepsDone = 0;
    const shared = { work, building: limiter(DEFAULT_PARALLEL), stepDone: () => stepsDone++ };
    // Progress counts steps, since the guests all finish at about the same time.
    const progress = (doing: string): void => job.progress(doing, (100 * stepsDone) / (STEPS.length * items.length));
    const claimFor = idSharing(job, items);
    const results = await fanOutGuests({ ...job, progress }, items, { parallel: IN_FLIGHT }, (item, part) =>
      new BringUp({ ...part, claim: claimFor(item) }, item, shared).run(),
    );
    warnOfShortfalls(job, results);
    const earlier = await mapLimited(work.existing, 8, (each) => reportExisting(job, each));
    return summarise(GUESTS, [...results, ...earlier]);
  },
};
