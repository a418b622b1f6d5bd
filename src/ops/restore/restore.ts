import * as z from 'zod';
import { attempt, ERROR_CODES, Failure } from '../../core/errors.ts';
import { isSelector } from '../../core/selector.ts';
import { quote } from '../../core/text.ts';
import type { Context } from '../context.ts';
import { fanOut, summarise } from '../each-guest.ts';
import { findGuest, nothingFound, selectGuests } from '../find-guest.ts';
import { guestSummary, label, summaryOf } from '../guest.ts';
import { checkNode, guestsNamed } from '../inventory.ts';
import { checkGuestName } from '../new-guest.ts';
import type { Operation, Plan } from '../operation.ts';
import { applyRestore } from './apply.ts';
import { findArchive, ownerOf, type Survey, surveyCluster } from './archive.ts';
import { planRestore } from './plan.ts';
import { type RestoreInput, restoreWork } from './work.ts';

/** Each restore can saturate a storage. */
const PARALLEL = 2;

const refusal = z.object({ code: z.enum(ERROR_CODES), message: z.string() });
const selection = z.array(z.object({ guest: guestSummary, work: z.union([restoreWork, refusal]) }));

type Selection = z.infer<typeof selection>;

function checkInput({ backup, vmid, newid, name, overwrite, isolated }: RestoreInput): void {
  const mistakes: [unknown, string][] = [
    [!backup && !vmid, 'give backup (a volume id), or vmid for the newest backup of that guest.'],
    [backup && vmid, 'give backup or vmid, not both: a backup names its guest. To choose the restored id, give newid.'],
    [vmid && isSelector(vmid) && (newid ?? name), 'newid and name are for one guest. Omit them with a selector.'],
    [overwrite && isolated, 'isolated makes a copy beside the original, and overwrite replaces it. Give one of them.'],
  ];
  const [, mistake] = mistakes.find(([made]) => made) ?? [];
  if (mistake) throw new Failure('invalid_input', mistake);
  if (name !== undefined) checkGuestName(name);
}

/** Unlike other tools, this one takes a guest that is gone or whose node is offline. */
async function idOf(context: Context, { inventory }: Survey, reference: string): Promise<number> {
  if (/^[1-9]\d{2,8}$/.test(reference)) return Number(reference);
  const [match, rival] = guestsNamed(inventory, reference);
  return (match && !rival ? match : (await findGuest(context, reference)).guest).vmid;
}

async function planSelection(
  context: Context,
  survey: Survey,
  selector: string,
  input: RestoreInput,
): Promise<Plan<Selection>> {
  const guests = await selectGuests(context, survey.inventory, selector);
  if (guests.length === 0) throw await nothingFound(context, survey.inventory, `no guest matches ${quote(selector)}.`);
  await context.api.checkGuests(guests.map(({ vmid }) => vmid));
  const all: Required<Plan<Selection>> = { work: [], steps: [], concerns: [] };
  const shownIds = new Set<number>();
  for (const guest of guests) {
    context.progress(`planning for ${label(guest)}`);
    const archive = findArchive(context, survey, guest.vmid);
    const plan = await attempt(archive.then((found) => planRestore(context, survey, found, input, shownIds)));
    if (plan instanceof Failure) {
      if (plan.code === 'denied') throw plan;
      all.work.push({ guest: summaryOf(guest), work: { code: plan.code, message: plan.message } });
      all.steps.push({ vmid: guest.vmid, action: `leave ${label(guest)} out: ${String(plan)}` });
    } else {
      all.work.push({ guest: summaryOf(guest), work: plan.work });
      all.steps.push(...plan.steps);
      all.concerns.push(...(plan.concerns ?? []));
    }
  }
  return all;
}

const anyWork = z.union([restoreWork, selection]);

export const restore: Operation<RestoreInput, z.infer<typeof anyWork>, object> = {
  work: anyWork,

  async plan(input, context) {
    checkInput(input);
    const { backup, vmid: reference = '', node } = input;
    const owner = backup === undefined ? undefined : ownerOf(backup);
    const survey = await surveyCluster(context, reference.includes('state:'));
    if (node !== undefined) {
      checkNode(survey.inventory, node);
      const silence = survey.inventory.silent.get(node);
      if (silence) throw new Failure('unreachable', `node ${node} ${silence}. Choose another, or omit node.`);
    }
    if (isSelector(reference)) return planSelection(context, survey, reference, input);
    const vmid = owner ?? (await idOf(context, survey, reference));
    await context.api.checkGuests([vmid]);
    return planRestore(context, survey, await findArchive(context, survey, vmid, backup), input, new Set());
  },

  async apply(work, job) {
    if (!Array.isArray(work)) return applyRestore(job, work);
    const results = await fanOut(job, work, { parallel: PARALLEL }, async ({ work: one }, part) => {
      if ('code' in one) throw new Failure(one.code, one.message);
      return applyRestore(part, one);
    });
    return summarise(results);
  },
};
