import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { checkNode, type Inventory, readInventory } from '../../../cluster/inventory.ts';
import { whyGuestsMayBeHidden } from '../../../cluster/permissions.ts';
import { apartNeedsStates, selectApart } from '../../../cluster/placement/apart.ts';
import { Targets } from '../../../cluster/placement/targets.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import type { Plan, PlanStep } from '../../../jobs/operation.ts';
import { type Placed, placeGuests } from './placement.ts';
import { planReboot } from './reboot.ts';
import type { DrainInput, DrainWork } from './work.ts';

function checkNodes(inventory: Inventory, { node, targets = [] }: DrainInput): void {
  for (const name of [node, ...targets]) checkNode(inventory, name);
  if (targets.includes(node))
    throw new Failure(
      'invalid_input',
      `targets includes ${node}, the node to empty. Name only other nodes, or omit it.`,
    );
  const silence = inventory.silent.get(node);
  if (silence)
    throw new Failure(
      'unreachable',
      `the node ${node} ${silence}, and guests can only migrate from a node that answers. If it is dead, pve_migrate with vmid node:${node} and recover gives its guests to other nodes.`,
    );
}

/** Says how to reboot a node that cannot be emptied. */
function rebootWithGuests(node: string, stay?: string): string {
  const args = JSON.stringify({ node, upgrade: false, reboot: 'always', stay });
  return `To let the reboot shut them down, and have them started afterwards, call pve_maintain with ${args}.`;
}

function stepsOf({ guest, move }: Placed): PlanStep[] {
  if (!(move instanceof Failure)) return move.steps;
  return [
    { vmid: guest.vmid, action: `leave ${label(guest)} on ${guest.node}: ${String(move).replaceAll('\n', ' ')}` },
  ];
}

export async function planDrain(input: DrainInput, context: Context): Promise<Plan<DrainWork>> {
  const { node, targets, reboot = false } = input;
  // This is read first, since another drain's plan removes its mark while it waits for approval.
  const emptying = new Set(context.api.drains.nodes());
  const exactStates = apartNeedsStates(input.apart);
  const inventory = await readInventory(context, { ask: 'all', exactStates });
  checkNodes(inventory, input);
  const apart = await selectApart(context, inventory, input.apart);
  const leaving = inventory.guests.filter((guest) => guest.node === node);
  await context.api.checkGuests(leaving.map(({ vmid }) => vmid));
  if (inventory.nodes.length === 1 && leaving.length > 0) {
    const alone = `${node} is the only node, so its guests have nowhere to go. ${rebootWithGuests(node)}`;
    if (reboot) throw new Failure('conflict', alone);
    context.warn(alone);
  }
  const rebootSteps = reboot ? [await planReboot(context, node)] : [];
  const hidden = await whyGuestsMayBeHidden(context);
  if (hidden) {
    const doubt = `${node} cannot be shown to be empty: ${hidden}`;
    if (reboot) throw new Failure('forbidden', `only an empty node is rebooted, and ${doubt}`);
    context.warn(doubt);
  }

  context.progress(`planning for ${plural(leaving.length, 'guest')}`);
  const chooser = new Targets(context, inventory, { emptying, apart });
  const { placed, returning } = await placeGuests(context, chooser, leaving, targets?.length ? targets : undefined);
  const maintenance =
    returning.length > 0 &&
    `HA prefers ${node} for ${joinFirst(returning.map(label))}, which would fail back to it. To prevent that, run on any node (it has no API): ha-manager crm-command node-maintenance enable ${node}, and the same with disable afterwards. pve_maintain does both, if SSH is on.`;
  if (maintenance) context.warn(maintenance);

  const stuck = placed.filter(({ move }) => move instanceof Failure).flatMap(stepsOf);
  if (reboot && stuck.length > 0) {
    const reasons = stuck.slice(0, 10).map(({ action }) => `\n- ${action}`);
    const stay = rebootWithGuests(node, `vmid:${stuck.map(({ vmid }) => vmid).join()}`);
    throw new Failure(
      'conflict',
      `only an empty node is rebooted, and ${plural(stuck.length, 'guest')} cannot leave ${node}. Nothing was moved; omit reboot to move the rest. ${stay}${reasons.join('')}${maintenance ? `\n${maintenance}` : ''}`,
    );
  }
  const moves = placed.filter(({ move }) => !(move instanceof Failure)).flatMap(stepsOf);
  const steps = [...stuck, ...moves, ...rebootSteps];
  const items = placed.map(({ move, ...item }) => ({
    ...item,
    move: move instanceof Failure ? { code: move.code, message: move.message } : move.work,
  }));
  return {
    steps: steps.length > 0 ? steps : [{ action: `leave ${node} as it is: no guest was found on it` }],
    work: { node, items, apart, reboot, failback: returning.length > 0 },
  };
}
