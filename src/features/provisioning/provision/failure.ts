import * as z from 'zod';
import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { isFreeId } from '../../../cluster/new-guest.ts';
import { attempt, ERROR_CODES, Failure } from '../../../core/errors.ts';
import { lastTriedId } from '../../../jobs/guests/new-guest.ts';
import type { Job } from '../../../jobs/job.ts';
import { REASON_LOST } from '../../../pve/errors.ts';
import { describeLeftovers, removeOwnGuest } from './clean-up.ts';
import { ADDRESSES, CREATED, IDENTITY } from './slots.ts';
import { cleanUpCidata } from './user-data/drive.ts';
import { type Item, type ProvisionWork, STEPS, type Step } from './work.ts';

export const stepFailure = z.object({
  step: z.enum(STEPS),
  code: z.enum(ERROR_CODES),
  message: z.string(),
  /** Whether it was a read that failed. */
  inRead: z.boolean().optional(),
});

type StepFailure = z.infer<typeof stepFailure>;

export type Failed = GuestSummary & { status: 'failed'; step: Step; error: string; addresses: string[] };

/** What became of a guest that failed. */
interface CleanUpResult {
  guest: GuestSummary;
  words: string;
}

/** A guest that has the planned id may be someone else's, so it is reported and never removed. */
async function reportUnmade(job: Job, planned: GuestSummary, { code }: StepFailure): Promise<CleanUpResult> {
  const vmid = lastTriedId(job) ?? planned.vmid;
  if (code !== 'outcome_unknown' && (await attempt(isFreeId(job, vmid))) === true)
    return { guest: { ...planned, vmid, state: 'absent' }, words: 'No guest was made.' };
  return {
    guest: { ...planned, vmid, state: 'unknown' },
    words: `Guest ${vmid} may exist, but is not provably this call's, so nothing was removed. Look at it with pve_guest.`,
  };
}

/** A refusal, a failed task or a failed check is a definite failure. A lost reply, a lost reason or a failed read is not. */
function isUnderstood({ code, inRead, message }: StepFailure): boolean {
  if (code === 'failed' && message.includes(REASON_LOST)) return false;
  return code !== 'outcome_unknown' && code !== 'unreachable' && (!inRead || code === 'forbidden');
}

async function removeOrKeep(job: Job, made: GuestSummary, failure: StepFailure, keep: boolean): Promise<CleanUpResult> {
  const { step, code } = failure;
  const removeOrExplain = async (): Promise<string | undefined> => {
    // Any other failure of the script's step means that it never started.
    if (step === 'run' && code === 'outcome_unknown') return 'the script may have run in it.';
    if (keep) return 'keep_on_failure was given.';
    if (!isUnderstood(failure)) return 'this error does not show that anything is wrong with it.';
    const identity = job.recall(IDENTITY);
    if (!identity) return 'its config could not be read.';
    const refusal = await attempt(removeOwnGuest(job, made, identity));
    return refusal ? `it could not be removed: ${refusal.message}` : undefined;
  };
  const whyKept = await removeOrExplain();
  if (!whyKept)
    return {
      guest: { ...made, state: 'destroyed' },
      words: `${label(made)} was removed; keep_on_failure would keep it.`,
    };
  const now = await attempt(follow(job, made));
  const guest = now instanceof Failure ? { ...made, state: 'unknown' } : { ...made, node: now.node, state: now.state };
  return {
    guest,
    words: `${label(guest)} is left on ${guest.node}, ${guest.state}, since ${whyKept} Look at it with pve_guest; while it exists, its name is taken.`,
  };
}

/** Removes a guest that failed, where that is allowed, and gives its result. */
export async function handleFailure(job: Job, work: ProvisionWork, item: Item, failure: StepFailure): Promise<Failed> {
  const { keep, items, existing } = work;
  const { step, code, message } = failure;
  const made = job.recall(CREATED);
  const { guest, words } = await (made
    ? removeOrKeep(job, made, failure, keep)
    : reportUnmade(job, item.guest, failure));
  const isoLeft = item.cidata && (await cleanUpCidata(job, item.cidata, guest.state === 'destroyed'));
  const said = isoLeft ? [words, isoLeft] : [words];
  if (guest.state === 'destroyed' || guest.state === 'absent') {
    const { recipe, ip } = item;
    const nodes = new Set([recipe.work.node, ...(recipe.by === 'clone' ? [recipe.work.source.node] : [])]);
    said.push(...(await describeLeftovers(job, guest, [...nodes])));
    if (items.length + existing.length > 1)
      said.push(
        `Repeating the call makes only what is missing. For other settings, omit count and give name ${guest.name}${ip ? ` and ip ${ip}` : ''}.`,
      );
  }
  const addresses = (guest.state === 'running' && job.recall(ADDRESSES)?.addresses) || [];
  return {
    ...guest,
    status: 'failed',
    step,
    addresses,
    error: job.redact(`${code}: step ${step}: ${message}\n${said.join(' ')}`),
  };
}
