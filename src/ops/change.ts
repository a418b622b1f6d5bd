import { mapLimited } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { digestOf } from '../core/json.ts';
import { clip, inline, some, stripTerminalEscapes } from '../core/text.ts';
import { formatDuration, formatSize } from '../core/units.ts';
import type { Approval } from '../guard/approval.ts';
import type { Pending, Person } from '../guard/confirmation.ts';
import { judge } from '../guard/effects.ts';
import type { Guard } from '../guard/guard.ts';
import type { GuestFacts } from '../guard/guest-facts.ts';
import { disksOf } from '../pve/guest-config.ts';
import { findNewestBackup } from './backups.ts';
import type { Context } from './context.ts';
import { label, readConfig } from './guest.ts';
import type { AnyOperation, PlanStep, Result } from './operation.ts';

/** A person cannot take in more. */
const DETAILED_GUESTS = 20;
const SHOWN_STEPS = 40;

/** A changing call. */
export interface Change {
  tool: string;
  operation: AnyOperation;
  input: unknown;
  /** The arguments as the journal may show them. */
  redactedInput: unknown;
  confirm?: string;
  person?: Person;
}

/** Ends a call that has changed nothing, and that must come again with a confirmation. */
export class Unconfirmed extends Error {
  constructor(
    readonly pending: Pending,
    readonly plan: PlanStep[],
  ) {
    super();
  }
}

interface Judged {
  work: unknown;
  steps: PlanStep[];
  approval: Approval;
  guests: GuestFacts[];
}

async function planAndJudge({ operation, input }: Change, context: Context): Promise<Judged> {
  const { work, steps, concerns = [] } = await operation.plan(input, context);
  const { approval, guests, warnings, doubts } = await context.api.approve(steps.flatMap((step) => step.request ?? []));
  for (const warning of [...doubts.map(({ text }) => text), ...warnings]) context.warn(warning);
  return {
    work,
    steps,
    guests,
    approval: { ...approval, concerns: [...new Set([...approval.concerns, ...concerns])] },
  };
}

async function stakeOf(context: Context, guest: GuestFacts, deletedVolume?: string): Promise<string> {
  if (!guest.address) return `${label(guest)} no longer exists, or is hidden from this login`;
  const config = await attempt(readConfig(context, guest.address));
  const backups = await attempt(
    findNewestBackup(context, guest.address, config instanceof Failure ? undefined : config),
  );
  const disks =
    config instanceof Failure ? undefined : disksOf(config).filter(({ role }) => role === 'data' || role === 'unused');
  const listed = disks?.map(
    ({ key, bytes, storage, volume }) => `${key} (${bytes ? `${formatSize(bytes)} on ${storage ?? volume}` : volume})`,
  );
  const newest = backups instanceof Failure ? undefined : backups.newest;
  if (newest && newest.volid === deletedVolume)
    return `this is the NEWEST backup of ${label(guest)}, and may be its only one`;
  const ctime = newest?.ctime;
  const gap = backups instanceof Failure ? backups.message : backups.gaps[0];
  const backup = ctime
    ? `its last backup is ${formatDuration(context.clock.now() / 1000 - ctime)} old`
    : gap
      ? `its last backup is unknown: ${gap}`
      : 'it has NO backup';
  return `${label(guest)} on ${guest.address.node} has ${listed ? `the disks ${some(listed) || '(none)'}` : 'unknown disks'}; ${backup}`;
}

/** The steps as they are shown, with what is at stake on the first step that endangers each guest. */
async function describe(context: Context, { steps, guests }: Judged): Promise<PlanStep[]> {
  const unshown = new Map(guests.map((guest) => [guest.vmid, guest]));
  const endangered = steps.map(({ request }) => {
    const judgement = request && judge(request);
    if (!judgement?.effects.has('destroy') || guests.length - unshown.size >= DETAILED_GUESTS) return [];
    const reached = [...judgement.guests, judgement.newcomer?.vmid ?? 0].flatMap((vmid) => unshown.get(vmid) ?? []);
    return reached
      .filter(({ vmid }) => unshown.delete(vmid))
      .slice(0, DETAILED_GUESTS)
      .map((guest) => () => stakeOf(context, guest, judgement.deletedVolume?.volume));
  });
  const stakes = await mapLimited(endangered, 4, (list) => Promise.all(list.map((stake) => stake())));
  return steps.map((step, index) => ({
    ...step,
    request: undefined,
    at_stake: stakes[index]?.join('. ') || undefined,
  }));
}

export function stepLine({ action, before, after, at_stake }: PlanStep): string {
  const values = before === undefined ? '' : `: ${inline(clip(before, 400))} → ${inline(clip(after ?? '', 400))}`;
  return `- ${inline(action)}${values}${at_stake ? `\n  ${inline(at_stake)}` : ''}`;
}

function questionOf({ approval, guests, steps }: Judged, plan: PlanStep[], cluster?: string): string {
  // If not all fit, those that lose something are the ones to show.
  const loses = steps.map(({ request }) => request !== undefined && judge(request).effects.has('destroy'));
  const shown =
    plan.length > SHOWN_STEPS
      ? [true, false].flatMap((wanted) => plan.filter((_, index) => loses[index] === wanted))
      : plan;
  const rest = plan.length - SHOWN_STEPS;
  const more = rest > 0 ? [`- and ${rest} more steps. All guests: ${some(guests.map(label), 200)}`] : [];
  return [
    `${cluster ? `On the cluster ${cluster}, the` : 'The'} assistant asks to ${approval.concerns.join('; and to ')}.`,
    ...shown.slice(0, SHOWN_STEPS).map(stepLine),
    ...more,
  ].join('\n');
}

/** A dry run: the plan as the guard would approve it. */
export async function preview(change: Change, context: Context): Promise<Result> {
  const judged = await planAndJudge(change, context);
  return { status: 'planned', plan: await describe(context, judged) };
}

/** Plans a change, has the guard approve it and, where needed, someone confirm it; then journals the intent. */
export async function prepare(
  guard: Guard,
  change: Change,
  context: Context,
  id: string,
): Promise<Judged & { askedMs: number }> {
  const { tool, input, confirm, person } = change;
  const { caller, clock } = context;
  const judged = await planAndJudge(change, context);
  const { approval, steps } = judged;
  const askedAt = clock.now();
  if (approval.concerns.length > 0) {
    let plan: PlanStep[] | undefined;
    const pending = await guard.confirmations.obtain({
      call: digestOf([caller, context.api.login, guard.hosts.toSorted(), tool, input]),
      plan: digestOf(approval),
      question: async () => {
        plan ??= await describe(context, judged);
        return guard.redactor.text(stripTerminalEscapes(questionOf(judged, plan, guard.cluster)));
      },
      person,
      confirm,
    });
    if (pending) throw new Unconfirmed(pending, plan ?? []);
  }
  context.signal.throwIfAborted();
  const guests = [
    ...new Set([...Object.keys(approval.guests).map(Number), ...steps.flatMap((step) => step.vmid ?? [])]),
  ];
  guard.journal.intend(
    { caller, tool, change: id },
    { event: 'call', args: change.redactedInput, guests, concerns: approval.concerns, identities: approval.guests },
  );
  return { ...judged, askedMs: clock.now() - askedAt };
}
