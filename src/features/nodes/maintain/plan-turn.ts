import type { Context, Warning } from '../../../cluster/context.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { formatTime } from '../../../core/units.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { path } from '../../../pve/request.ts';
import { requireDpkgIdle, requireIdle } from './checks.ts';
import { isRebootDue, readOutlook, requireWholePackages } from './packages.ts';
import { planReboot, type RebootPlan, type Setting } from './plan-reboot.ts';
import { PRIVILEGES } from './privileges.ts';
import { owedSteps, rebootSteps, upgradeStep } from './steps.ts';
import type { Turn } from './work.ts';

export interface TurnPlan {
  turn: Turn;
  steps: PlanStep[];
  /** Its reboot depends on what the refreshed lists bring. */
  isOpen?: boolean;
}

/** A reboot that the present lists do not call for must not refuse an upgrade, so its refusal is kept for later. */
async function planPossibleReboot(context: Context, setting: Setting, node: string): Promise<RebootPlan | Failure> {
  const warnings: Warning[] = [];
  const plan = async (): Promise<RebootPlan> => {
    const reboot = await planReboot(
      { ...context, warn: (text, unchecked) => warnings.push({ text, unchecked }) },
      setting,
      node,
    );
    await context.api.approve(rebootSteps(node, reboot, []).flatMap(({ request }) => request ?? []));
    return reboot;
  };
  const planned = await attempt(plan());
  if (planned instanceof Failure) {
    if (planned.code === 'unreachable') throw planned;
    context.warn(`if the refreshed lists bring ${node} a new kernel, the run stops there, since ${planned.message}`);
  } else for (const { text, unchecked } of warnings) context.warn(text, unchecked);
  return planned;
}

export async function planTurn(context: Context, setting: Setting, asked: Omit<Turn, 'reboot'>): Promise<TurnPlan> {
  const { node, upgrade, earlier } = asked;
  const hasSsh = !context.api.sshObjection;
  const turn: Turn = { ...asked, mode: earlier?.rebootedAt ? 'never' : asked.mode };
  context.progress(`planning for ${node}`);
  if (upgrade) await requirePrivileges(context, [path`/nodes/${node}`], PRIVILEGES.upgrade.node);
  const outlook = await readOutlook(context, node, upgrade);
  const isDue = isRebootDue(node, turn.mode, outlook);
  if (isDue && earlier?.upgrading && !upgrade) {
    const doubt = `an earlier upgrade of ${node} has not been seen to succeed, and a reboot could break it off.`;
    if (hasSsh) throw new Failure('conflict', `${doubt} Repeat the call with upgrade, which finishes it.`);
    context.warn(doubt);
  }
  if (isDue && !upgrade) await requireWholePackages(context, node);
  if (isDue) await requireIdle(context, node);

  const upgrading = upgrade ? [upgradeStep(node, outlook.updates)] : [];
  const owed = earlier ? owedSteps(node, earlier, setting.inventory, hasSsh) : [];
  if (isDue) {
    const reboot = await planReboot(context, setting, node);
    const { haMode, noout } = reboot.work;
    if (!upgrade) await requireDpkgIdle(context, node, { needsSsh: haMode || noout?.overSsh });
    return { turn: { ...turn, reboot: reboot.work }, steps: [...rebootSteps(node, reboot, upgrading), ...owed] };
  }
  if (upgrade && turn.mode === 'auto') {
    const reboot = await planPossibleReboot(context, setting, node);
    if (reboot instanceof Failure)
      return {
        turn: { ...turn, reboot: { code: reboot.code, message: reboot.message } },
        steps: [...upgrading, ...owed],
      };
    const possible = rebootSteps(node, reboot, []).map((step) => ({
      ...step,
      action: `only if ${node} gets a new kernel: ${step.action}`,
    }));
    return { turn: { ...turn, reboot: reboot.work }, steps: [...upgrading, ...possible, ...owed], isOpen: true };
  }
  const why = earlier?.rebootedAt
    ? `an earlier attempt rebooted it at ${formatTime(earlier.rebootedAt)}`
    : turn.mode === 'auto'
      ? 'it runs its newest kernel'
      : 'reboot is never';
  return { turn, steps: [...upgrading, { action: `do not reboot ${node}: ${why}` }, ...owed] };
}
