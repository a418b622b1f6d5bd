import type { Context } from '../../../cluster/context.ts';
import { requireGuests } from '../../../cluster/guests/find-guest.ts';
import { readOsds } from '../../../cluster/health/ceph.ts';
import { checkNode, type Inventory, readInventory } from '../../../cluster/inventory.ts';
import { requireSsh } from '../../../cluster/node-commands/run.ts';
import { selectApart } from '../../../cluster/placement/apart.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { quote } from '../../../core/text.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { requireQuorum } from './checks.ts';
import { awaitEarlierWork, stillOwed } from './earlier.ts';
import { leftBehind, leftOn } from './left-behind.ts';
import { planNoout } from './noout.ts';
import { type Setting, Stuck } from './plan-reboot.ts';
import { planTurn, type TurnPlan } from './plan-turn.ts';
import { Progress } from './progress.ts';
import { overviewOf, summariseRun } from './question.ts';
import { clearNooutStep } from './steps.ts';
import type { MaintainInput, MaintainWork, NooutAccess, Turn } from './work.ts';

/** `undefined` stands for all nodes. */
function namesIn(text: string): string[] | undefined {
  const names = [...new Set(text.split(/[\s,;]+/).filter(Boolean))];
  if (names.length === 0) throw new Failure('invalid_input', 'node names no node. Give names, or all.');
  return names.length === 1 && /^(all|\*)$/i.test(names[0] ?? '') ? undefined : names;
}

function decideUpgrade(context: Context, { upgrade }: MaintainInput): boolean {
  const { sshObjection } = context.api;
  if (upgrade) requireSsh(context, 'upgrade, for which Proxmox has no API,');
  if (upgrade === undefined && sshObjection)
    context.warn(`no updates are installed. That needs SSH to the nodes, but ${sshObjection}`);
  return upgrade ?? !sshObjection;
}

/** A node that an earlier attempt left unfinished goes first, and the one that answers our requests goes last. */
function inOrder(names: readonly string[], progress: Progress, local: string | undefined): string[] {
  const rank = (node: string): number => (leftOn(node, progress.of(node)).length > 0 ? 0 : node === local ? 2 : 1);
  return names.toSorted((a, b) => rank(a) - rank(b));
}

function withGuestsBack(setting: Setting, { node, earlier }: Turn): Setting {
  const back = new Set(earlier?.away.map(({ guest }) => guest.vmid));
  const guests = setting.inventory.guests.map((guest) => (back.has(guest.vmid) ? { ...guest, node } : guest));
  const reopened = earlier?.haMode ? [...setting.reopened, node] : setting.reopened;
  return { ...setting, inventory: { ...setting.inventory, guests }, reopened };
}

/** Each node is planned for the cluster as it is with all guests at home. One refusal names all that cannot move. */
async function planTurns(context: Context, first: Setting, asked: Omit<Turn, 'reboot'>[]): Promise<TurnPlan[]> {
  const plans: TurnPlan[] = [];
  const stuck: Stuck['guests'] = [];
  let setting = first;
  for (const turn of asked) {
    const plan = await attempt(planTurn(context, setting, turn));
    if (plan instanceof Stuck) stuck.push(...plan.guests);
    else if (plan instanceof Failure) throw plan;
    else plans.push(plan);
    setting = withGuestsBack(setting, turn);
  }
  if (stuck.length > 0) throw new Stuck(stuck);
  return plans;
}

async function planOwnNoout(context: Context, { nodes, silent }: Inventory): Promise<NooutAccess | undefined> {
  for (const { node } of nodes.filter((each) => !silent.has(each.node))) {
    const osds = await readOsds(context, node);
    if (osds) return planNoout(context, osds.hosts);
  }
  return undefined;
}

async function plan(input: MaintainInput, context: Context, progress: Progress): Promise<Plan<MaintainWork>> {
  const { reboot: mode = 'auto' } = input;
  const named = namesIn(input.node);
  const upgrade = decideUpgrade(context, input);
  await awaitEarlierWork(context, progress, named);
  const inventory = await readInventory(context, { ask: 'all', exactStates: true });
  for (const node of named ?? []) checkNode(inventory, node);
  const wanted = named ?? inventory.nodes.map(({ node }) => node);
  const absent = wanted.flatMap((node) =>
    inventory.silent.has(node) ? { node, why: `${inventory.silent.get(node)}` } : [],
  );
  const { local } = await requireQuorum(context);
  for (const { node, why } of absent) {
    if (named || absent.length === wanted.length)
      throw new Failure('unreachable', `the node ${node} ${why}. Bring it back, or leave it out.`);
    context.warn(`${node} is left out, since it ${why}.`);
  }
  const isOpen = (node: string): boolean => wanted.includes(node) && !progress.of(node).finished;
  // A call that takes up nothing of an unfinished run is no repeat of it.
  for (const [node] of [...progress.nodes].filter(([, { finished, run }]) => finished && !run.some(isOpen)))
    progress.nodes.delete(node);
  for (const [node, earlier] of progress.nodes) {
    progress.nodes.set(node, await stillOwed(context, inventory, earlier));
    const left = wanted.includes(node) ? [] : leftOn(node, progress.of(node));
    if (left.length > 0) context.warn(`${left.join(' ')} Call pve_maintain for ${node} to finish that.`);
  }

  const apart = await selectApart(context, inventory, input.apart);
  const staying = input.stay
    ? await requireGuests(context, inventory, input.stay, `stay ${quote(input.stay)}`)
    : undefined;
  const setting = { inventory, apart, stay: new Set(staying?.guests.map(({ vmid }) => vmid)), reopened: [] };
  const present = wanted.filter((node) => !inventory.silent.has(node));
  const asked = inOrder(present, progress, local).map((node) => ({
    node,
    upgrade,
    mode,
    earlier: progress.nodes.get(node),
  }));
  const plans = await planTurns(context, setting, asked);
  const turns = plans.map(({ turn }) => turn);
  if (turns.some(({ node, reboot }) => node === local && reboot && 'leaving' in reboot))
    context.warn(
      `${local} answers this server's requests: while it reboots, other calls fail unless PVE_HOST lists another node.`,
    );

  const noout = progress.ownsNoout ? await planOwnNoout(context, inventory) : undefined;
  const steps = [...plans.flatMap((each) => each.steps), ...(noout ? [clearNooutStep(noout)] : [])];
  const summary = summariseRun(turns, !plans.some((each) => each.isOpen));
  return {
    steps: [...overviewOf(summary, steps.length), ...steps].map((step, index) =>
      index === 0 ? { ...step, ...summary } : step,
    ),
    work: { turns, absent, isAlone: inventory.nodes.length === 1, noout },
  };
}

/** A refusal also says what an earlier attempt has left, since nothing else would. */
export async function planMaintenance(input: MaintainInput, context: Context): Promise<Plan<MaintainWork>> {
  const progress = new Progress(context);
  const planned = await attempt(plan(input, context, progress));
  if (!(planned instanceof Failure)) return planned;
  const left = leftBehind(progress);
  if (left.length === 0) throw planned;
  throw new Failure(planned.code, `${planned.message}\nEarlier maintenance is unfinished. ${left.join(' ')}`);
}
