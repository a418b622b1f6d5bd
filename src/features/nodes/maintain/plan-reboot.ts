import type { Context } from '../../../cluster/context.ts';
import { label } from '../../../cluster/guest.ts';
import { readOsds } from '../../../cluster/health/ceph.ts';
import type { Inventory, ListedGuest } from '../../../cluster/inventory.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import type { GuestSet } from '../../../cluster/placement/ha-rules.ts';
import { readMaintenance } from '../../../cluster/placement/maintenance.ts';
import { Targets } from '../../../cluster/placement/targets.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { isHaManaged } from '../../../guard/ha-affinity.ts';
import type { PlanStep } from '../../../jobs/operation.ts';
import { getHaResourceIds, getShutdownPolicy } from '../../../pve/api/ha.ts';
import { path } from '../../../pve/request.ts';
import { placeGuests } from '../drain/index.ts';
import { requireSpare } from './checks.ts';
import { isAtRest } from './moves.ts';
import { planNoout } from './noout.ts';
import { PRIVILEGES } from './privileges.ts';
import { namesOf, readStayer, startsItself } from './stayers.ts';
import type { Move, RebootWork, Stayer } from './work.ts';

/** The cluster as it will be at a node's turn, when the guests of the nodes before it are back. */
export interface Setting {
  inventory: Inventory;
  apart: GuestSet[];
  stay: ReadonlySet<number>;
  /** The nodes that an earlier attempt has left in HA maintenance mode. */
  reopened: string[];
}

export interface RebootPlan {
  work: RebootWork;
  /** The steps of the moves away. */
  moves: PlanStep[];
}

/** Names the guests that can neither move nor stay. */
export class Stuck extends Failure {
  constructor(readonly guests: { vmid: number; why: string }[]) {
    const reasons = guests.slice(0, 20).map(({ why }) => `\n- ${why}`);
    const stay = `vmid:${guests.map(({ vmid }) => vmid).join()}`;
    super(
      'conflict',
      `${plural(guests.length, 'running guest')} cannot move for the reboot. To let the reboot stop ${guests.length > 1 ? 'them' : 'it'}, and start ${guests.length > 1 ? 'them' : 'it'} afterwards, add ${stay} to stay.${reasons.join('')}`,
    );
  }
}

/** Under the other policies, HA moves its guests off a node that reboots, and the shutdown hangs if it cannot. */
async function requireHaToLetStay(context: Context, node: string, staying: Stayer[], isAlone: boolean): Promise<void> {
  const managed = staying.filter(({ ha }) => ha).map(({ guest }) => label(guest));
  const policy = managed.length > 0 && (await getShutdownPolicy(context.api));
  if (isAlone && policy === 'migrate')
    throw new Failure(
      'conflict',
      `HA manages ${joinFirst(managed)}, and by the datacenter's shutdown_policy migrate the shutdown of ${node} would wait for ever for another node to take it. Shut it down first, or set that policy to conditional.`,
    );
  if (!isAlone && (policy === 'migrate' || policy === 'failover'))
    throw new Failure(
      'conflict',
      `HA manages ${joinFirst(managed)}, and by the datacenter's shutdown_policy ${policy} would not leave it on ${node} through a reboot. Take it out of stay, shut it down first, or set that policy to conditional.`,
    );
}

async function planMoves(
  context: Context,
  { inventory, apart, reopened }: Setting,
  moving: readonly ListedGuest[],
  staying: readonly Stayer[],
): Promise<{ leaving: Move[]; moves: PlanStep[]; returning: ListedGuest[] }> {
  const targets = new Targets(context, inventory, { apart, reopened });
  const companions = new Set((await mapLimited(moving, 8, (guest) => targets.companionsOf(guest))).flat());
  const tied = staying.filter(({ guest }) => companions.has(guest.vmid)).map(({ guest }) => label(guest));
  if (tied.length > 0)
    throw new Failure(
      'conflict',
      `${joinFirst(tied)} cannot stay, since HA keeps it with a guest that moves. Put all or none of them in stay.`,
    );
  // HA also takes stopped guests along.
  const along = inventory.guests.filter(
    (guest) => guest.node === moving[0]?.node && companions.has(guest.vmid) && isAtRest(guest),
  );
  const { placed, returning } = await placeGuests(context, targets, [...moving, ...along]);
  const refusals = placed.flatMap(({ guest, move }) => (move instanceof Failure ? { guest, move } : []));
  const other = refusals.find(({ move }) => move.code !== 'conflict');
  if (other) throw other.move;
  if (refusals.length > 0)
    throw new Stuck(
      refusals.map(({ guest, move }) => ({
        vmid: guest.vmid,
        why: `${label(guest)} on ${guest.node}: ${move.message.replaceAll('\n', ' ')}`,
      })),
    );
  // Those that would fail back go last, so that maintenance mode begins before they do.
  const failsBack = (vmid: number): number => Number(returning.some((guest) => guest.vmid === vmid));
  const planned = placed
    .flatMap(({ move, ...item }) => (move instanceof Failure ? [] : { ...item, move }))
    .toSorted((a, b) => failsBack(a.follows ?? a.guest.vmid) - failsBack(b.follows ?? b.guest.vmid));
  return {
    leaving: planned.map(({ move, ...item }) => ({ ...item, move: move.work })),
    moves: planned.flatMap(({ move }) => move.steps),
    returning,
  };
}

/** Gives the stopped guests that the boot will start. */
async function warnOfStarts(
  context: Context,
  node: string,
  staying: Stayer[],
  resting: ListedGuest[],
): Promise<Stayer[]> {
  const dependent = staying.filter((stayer) => !startsItself(stayer));
  if (dependent.length > 0)
    context.warn(
      `onboot is not set for ${namesOf(dependent)}, so only this call starts ${dependent.length > 1 ? 'them' : 'it'} again. If this server or its way to ${node} goes down with the reboot, repeat the call afterwards.`,
    );
  const paused = staying.filter(({ guest }) => guest.state !== 'running');
  if (paused.length > 0)
    context.warn(`the reboot discards the memory of the paused ${namesOf(paused)}, which then starts afresh.`);
  const candidates = resting.filter((guest) => !guest.template && !isHaManaged(guest));
  const waking = (await mapLimited(candidates, 8, (guest) => readStayer(context, guest))).filter(startsItself);
  if (waking.length > 0)
    context.warn(`the boot of ${node} starts the stopped ${namesOf(waking)}, since onboot is set.`);
  return waking;
}

/** Under this policy HA takes a node that reboots for dead, unless it is in maintenance mode. */
async function warnOfFailover(context: Context, node: string, resting: readonly ListedGuest[]): Promise<void> {
  const managed = resting.filter(isHaManaged).map(label);
  if (managed.length > 0 && (await getShutdownPolicy(context.api)) === 'failover')
    context.warn(
      `by the datacenter's shutdown_policy failover, HA may give the stopped ${joinFirst(managed)} to another node while ${node} is down, and this call would not undo that.`,
    );
}

/** Stopped guests and templates stay where they are, since a reboot does not touch them. */
export async function planReboot(context: Context, setting: Setting, node: string): Promise<RebootPlan> {
  const { inventory, stay } = setting;
  const isAlone = inventory.nodes.length === 1;
  await requirePrivileges(context, [path`/nodes/${node}`], PRIVILEGES.main.node);
  const { losesQuorum } = await requireSpare(context, node, { isAlone, allowsPair: true });
  const here = inventory.guests.filter((guest) => guest.node === node);
  const running = here.filter((guest) => !isAtRest(guest));
  await context.api.checkGuests(running.map(({ vmid }) => vmid));
  const stays = ({ vmid }: ListedGuest): boolean => isAlone || stay.has(vmid);
  const staying = await mapLimited(running.filter(stays), 8, async (guest) => {
    await requirePrivileges(context, [`/vms/${guest.vmid}`], PRIVILEGES.stay.guest);
    return readStayer(context, guest);
  });
  await requireHaToLetStay(context, node, staying, isAlone);
  const moving = running.filter((guest) => !stays(guest));
  const { leaving, moves, returning } = await planMoves(context, setting, moving, staying);
  const waking = await warnOfStarts(context, node, staying, here.filter(isAtRest));

  // Maintenance mode would move an HA guest that is to stay.
  const mayEnter = !isAlone && !context.api.sshObjection && !staying.some(({ ha }) => ha);
  const hasHa = mayEnter && (await getHaResourceIds(context.api)).length > 0;
  const haMode = hasHa && !(await readMaintenance(context)).includes(node);
  if (returning.length > 0 && !haMode)
    context.warn(
      `HA prefers ${node} for ${joinFirst(returning.map(label))}, and a failback would stop the run. Maintenance mode prevents that, but ${context.api.sshObjection ? 'needs SSH' : 'would move the HA guests in stay'}. Turn failback off, or add it to stay.`,
    );
  if (!isAlone && !hasHa) await warnOfFailover(context, node, here.filter(isAtRest));
  const osds = isAlone ? undefined : await readOsds(context, node);
  const noout = osds?.hosts.includes(node) ? await planNoout(context, osds.hosts) : undefined;
  return { moves, work: { leaving, staying, waking, failback: returning.length > 0, haMode, noout, losesQuorum } };
}
