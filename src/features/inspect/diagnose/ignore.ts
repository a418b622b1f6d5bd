import type { Context } from '../../../cluster/context.ts';
import { judgeGuests } from '../../../cluster/guests/selection.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import type { Selector } from '../../../core/selector.ts';
import { describeIgnored, type Ignored } from '../../../core/settings/ignore.ts';
import { didYouMean } from '../../../core/text.ts';
import { describeUnmatched, mayBeMistypedExclusion } from '../../../core/unmatched.ts';
import type { Target } from './checks/check.ts';
import type { Accepted, Draft } from './checks/finding.ts';

/** The guests that certainly match. A selector in doubt gives none, since it might hide more than was meant. */
async function acceptedGuests(context: Context, { inventory }: Target, selector: Selector): Promise<number[]> {
  const gaps: string[] = [];
  const judged = await attempt(judgeGuests({ ...context, warn: (gap) => gaps.push(gap) }, inventory, selector.text));
  if (judged instanceof Failure) {
    context.warn(`it hides nothing, since its guests are unknown: ${judged.message}`);
    return [];
  }
  const unmatched = judged.unmatched();
  const doubtful = unmatched.find(mayBeMistypedExclusion);
  if (doubtful) {
    context.warn(`it hides nothing, since the exclusion ${describeUnmatched(doubtful, false)}`);
    return [];
  }
  if (judged.undecided.length > 0) context.warn(gaps.join(' '));
  for (const each of unmatched.filter(({ exists, isInDoubt, meant }) => meant.length > 0 || !(exists || isInDoubt)))
    context.warn(describeUnmatched(each, false));
  return judged.guests.map(({ vmid }) => vmid);
}

export function acceptsAll(entries: readonly Ignored[]): boolean {
  return entries.some(({ guests, logins }) => !guests && !logins);
}

/** A finding counts once for each guest or login that it is about. */
function sizeOf(drafts: readonly Draft[]): number {
  return drafts.reduce((sum, { guests, logins }) => sum + (new Set<unknown>(guests ?? logins).size || 1), 0);
}

/** Takes out of one check's findings what its entries of `PVE_IGNORE` accept, and counts that. */
export async function withoutIgnored(
  context: Context,
  target: Target,
  entries: readonly Ignored[],
  drafts: Draft[],
): Promise<{ drafts: Draft[]; ignored: number }> {
  if (acceptsAll(entries)) return { drafts: [], ignored: sizeOf(drafts) };
  if (entries.length === 0 || drafts.length === 0) return { drafts, ignored: 0 };
  const resolve = async (entry: Ignored): Promise<(number | string)[]> => {
    const warn = (text: string): void => context.warn(`${describeIgnored(entry)} in ${entry.setting}: ${text}`);
    if (entry.guests) return acceptedGuests({ ...context, warn }, target, entry.guests);
    const { logins = [] } = entry;
    const found = drafts.flatMap((draft) => draft.logins ?? []);
    const others = found.filter((id) => !logins.includes(id));
    for (const id of logins.filter((each) => !found.includes(each)))
      warn(`${id} has no such finding.${didYouMean(id, others)}`);
    return logins;
  };
  const accepted: Accepted = new Set((await Promise.all(entries.map(resolve))).flat());
  let ignored = 0;
  const narrow = async (draft: Draft): Promise<Draft[]> => {
    const subjects = new Set<number | string>(draft.guests?.map(({ vmid }) => vmid) ?? draft.logins);
    const hits = [...subjects].filter((subject) => accepted.has(subject)).length;
    if (hits === 0 || (!draft.without && hits < subjects.size)) return [draft];
    ignored += hits;
    return draft.without?.(accepted) ?? [];
  };
  const kept = await Promise.all(drafts.map(narrow));
  return { drafts: kept.flat(), ignored };
}
