import { type GuestSummary, label } from '../../../cluster/guest.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { plural } from '../../../core/text.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { refreshPackagesRequest } from '../../../pve/api/apt.ts';
import { haMaintenanceRequest, upgradeRequest } from '../../../pve/node-commands/requests.ts';
import { migrateRequest } from '../../guests/migrate/index.ts';
import { rebootRequest } from '../drain/index.ts';
import { isAtRest, wayBack } from './moves.ts';
import { flagRequest } from './noout.ts';
import type { RebootPlan } from './plan-reboot.ts';
import { namesOf, startOf, startsItself } from './stayers.ts';
import type { Move, NodeProgress, NooutAccess, Stayer } from './work.ts';

export function upgradeStep(node: string, updates: number): PlanStep {
  return {
    action: `refresh the package lists of ${node} and upgrade it (${plural(updates, 'package')} by its present lists)`,
    request: upgradeRequest(node),
    contingent: [refreshPackagesRequest(node)],
  };
}

export function clearNooutStep(access: NooutAccess): PlanStep {
  return { action: "clear Ceph's noout flag, unless someone else set it", request: flagRequest(access, false) };
}

function leaveHaModeStep(node: string): PlanStep {
  const action = `end the HA maintenance mode of ${node}, unless someone else began it`;
  return { action, request: haMaintenanceRequest(node, false) };
}

function startStep(stayer: Stayer, why: string): PlanStep {
  const { guest } = stayer;
  return { vmid: guest.vmid, action: `start ${label(guest)}, ${why}`, request: startOf(stayer).request };
}

/** The guard goes by the guest and its target, so the request may name the node that the guest is on now. */
function backStep(away: Move, now: GuestSummary): PlanStep {
  const { guest, move } = wayBack(away, now);
  return {
    vmid: guest.vmid,
    action: `migrate ${label(guest)} back${move.mode === 'restart' ? ', which restarts it' : ''}`,
    before: away.move.target,
    after: move.target,
    request: migrateRequest(guest, move),
  };
}

/** The steps around a reboot. `upgrade` comes between the moves and the reboot. */
export function rebootSteps(node: string, { work, moves }: RebootPlan, upgrade: readonly PlanStep[]): PlanStep[] {
  const { leaving, staying, haMode, noout, losesQuorum } = work;
  const selfStarting = staying.filter(startsItself);
  const quorum = losesQuorum ? ', which leaves the cluster without quorum until it is back' : '';
  return [
    moves,
    haMode ? { action: `put ${node} into HA maintenance mode`, request: haMaintenanceRequest(node, true) } : [],
    upgrade,
    noout ? { action: "set Ceph's noout flag", request: flagRequest(noout, true) } : [],
    {
      action: `reboot ${node}${quorum}, and wait until it is healthy`,
      request: rebootRequest(node),
      contingent: selfStarting.map((stayer) => startOf(stayer).request),
    },
    selfStarting.length > 0 ? { action: `start ${namesOf(selfStarting)} only if Proxmox does not` } : [],
    staying.filter((stayer) => !startsItself(stayer)).map((stayer) => startStep(stayer, 'which lacks onboot')),
    noout ? clearNooutStep(noout) : [],
    haMode ? leaveHaModeStep(node) : [],
    leaving.map((away) => backStep(away, away.guest)),
  ].flat();
}

/** The steps that take back what an earlier attempt has left. */
export function owedSteps(node: string, earlier: NodeProgress, { guests }: Inventory, hasSsh: boolean): PlanStep[] {
  const now = (guest: GuestSummary): GuestSummary => guests.find(({ vmid }) => vmid === guest.vmid) ?? guest;
  const stopped = earlier.toStart.filter(({ guest }) => isAtRest(now(guest)));
  return [
    stopped.map((stayer) => startStep(stayer, 'which the earlier reboot stopped')),
    earlier.haMode && hasSsh ? leaveHaModeStep(node) : [],
    earlier.away.map((away) => backStep(away, now(away.guest))),
  ].flat();
}
