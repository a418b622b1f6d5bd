import { type GuestSummary, label } from '../../../cluster/guest.ts';
import { plural } from '../../../core/text.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { startsItself } from './stayers.ts';
import type { Turn } from './work.ts';

/** A plan with more steps than this is not read at a glance, and may be cut. */
const FEW_STEPS = 20;

const nodesIn = (turns: readonly Turn[]): string =>
  turns.length === 1 ? `node ${turns[0]?.node}` : plural(turns.length, 'node');

const named = (guests: readonly GuestSummary[]): string => guests.map(label).join(', ');

/**
 * What the question says of the whole run. A long plan is cut, so the concerns name every guest that stops or restarts.
 * `isCertain` is false if some reboot depends on what the refreshed lists bring.
 */
export function summariseRun(turns: readonly Turn[], isCertain: boolean): Pick<PlanStep, 'summary' | 'concerns'> {
  const upgraded = turns.filter(({ upgrade }) => upgrade);
  const rebooted = turns.flatMap((turn) =>
    turn.reboot && 'leaving' in turn.reboot ? { ...turn, ...turn.reboot } : [],
  );
  if (upgraded.length + rebooted.length === 0) return {};
  const staying = rebooted.flatMap((turn) => turn.staying);
  const stopped = staying.map(({ guest }) => guest);
  const dependent = staying.filter((stayer) => !startsItself(stayer)).map(({ guest }) => guest);
  const restarted = [
    ...turns.flatMap(({ earlier }) => earlier?.away ?? []),
    ...rebooted.flatMap((turn) => turn.leaving),
  ]
    .filter(({ move }) => move.mode === 'restart')
    .map(({ guest }) => guest);
  const losesQuorum = rebooted.some((turn) => turn.losesQuorum);

  const verbs =
    upgraded.length === rebooted.length
      ? [`upgrade and reboot ${nodesIn(upgraded)}`]
      : [upgraded.length > 0 && `upgrade ${nodesIn(upgraded)}`, rebooted.length > 0 && `reboot ${nodesIn(rebooted)}`];
  const effects = [
    losesQuorum && 'losing quorum meanwhile',
    restarted.length > 0 && `restarting ${plural(restarted.length, 'container')}`,
    stopped.length > 0 && `stopping ${plural(stopped.length, 'guest')}`,
  ].filter(Boolean);
  const action = [verbs.filter(Boolean).join(' and ') + (isCertain ? '' : ' as needed'), effects.join(' and ')]
    .filter(Boolean)
    .join(', ');
  const concerns = [
    action,
    losesQuorum && 'leave the cluster without quorum during each reboot, so that no guest can be started or changed',
    restarted.length > 0 && `restart ${named(restarted)} with each move`,
    stopped.length > 0 && `stop ${named(stopped)} for the reboot`,
    dependent.length > 0 && `start ${named(dependent)} afterwards, which without onboot would not come back otherwise`,
  ].flatMap((concern) => concern || []);
  return { summary: { action, vmids: (stopped.length > 0 ? stopped : restarted).map(({ vmid }) => vmid) }, concerns };
}

/** A client that cannot ask its user gets the plan without the concerns, so a long plan begins with them. */
export function overviewOf({ concerns = [] }: Pick<PlanStep, 'concerns'>, steps: number): PlanStep[] {
  const [, ...effects] = concerns;
  return steps > FEW_STEPS && effects.length > 0
    ? [{ action: `in all, the steps below ${effects.join('; and ')}` }]
    : [];
}
