import { type Survey, surveyCluster } from '../../../cluster/backups/archive.ts';
import type { Context } from '../../../cluster/context.ts';
import { label, summaryOf } from '../../../cluster/guest.ts';
import { requireGuests } from '../../../cluster/guests/find-guest.ts';
import { describeStrays } from '../../../cluster/guests/stray.ts';
import { awaitsRecovery } from '../../../cluster/health/ha.ts';
import { checkNode, type Inventory, type ListedGuest } from '../../../cluster/inventory.ts';
import { type GuestFiles, readGuestFiles } from '../../../cluster/node-commands/reads.ts';
import { requireSsh } from '../../../cluster/node-commands/run.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { apartNeedsStates, refuseOneTarget, selectApart } from '../../../cluster/placement/apart.ts';
import { NodeRanking } from '../../../cluster/placement/nodes.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { isSelector, selectsByState } from '../../../core/selector.ts';
import { joinFirst, plural } from '../../../core/text.ts';
import { isHaManaged } from '../../../guard/ha-affinity.ts';
import { DEFAULT_PARALLEL } from '../../../jobs/guests/each-guest.ts';
import type { Plan, PlanStep } from '../../../jobs/operation.ts';
import { getStorageDefinitions } from '../../../pve/api/storage.ts';
import { nameIn, tagsIn } from '../../../pve/guest-config.ts';
import { haId } from '../../../pve/request.ts';
import { isTrue } from '../../../pve/values.ts';
import { warnOfCopies } from './copies.ts';
import { type Configs, type Members, readMembers, requireSilence } from './dead-node.ts';
import { Homes } from './homes.ts';
import { type Planning, planGuest } from './plan-guest.ts';
import { PRIVILEGES } from './privileges.ts';
import { Replicas } from './replicas.ts';
import type { RecoverInput, Recovery, RecoveryWork } from './work.ts';

/** A node that is half cut off may answer only some others. Each target probes again before its own write. */
const WITNESSES = 3;
const SHOWN_REASONS = 20;

/** Asks the survivors in turn, since each holds a copy of every config. */
async function readFromAny(context: Context, node: string, { survivors }: Members): Promise<GuestFiles> {
  let failure = new Failure('unreachable', `no node is left that could give the configs of ${node}.`);
  for (const via of survivors.slice(0, WITNESSES)) {
    const files = await attempt(readGuestFiles(context, node, via));
    if (!(files instanceof Failure)) return files;
    failure = files;
  }
  throw failure;
}

/** The cluster forgets the names of a dead node's guests, but their configs have them. */
function withNames(inventory: Inventory, filesOn: ReadonlyMap<string, GuestFiles>): Inventory {
  const guests = inventory.guests.map((guest) => {
    const config = filesOn.get(guest.node)?.configs.get(guest.vmid);
    if (!config) return guest;
    return { ...guest, name: nameIn(config) ?? '', tags: tagsIn(config), template: isTrue(config.template) };
  });
  return { ...inventory, guests };
}

/** Why the guest is not for this call to recover, if that is so. */
function whyLeft(guest: ListedGuest, inventory: Inventory, { lost }: Members): string | undefined {
  const { node, ha } = guest;
  const [stray] = describeStrays(inventory, [guest]);
  if (stray) return stray;
  if (!lost.has(node))
    return inventory.silent.has(node)
      ? `${node} does not answer, but is still in the cluster and may be running it. If it hangs, switch it off and repeat the call.`
      : `${node} is online, so it needs no recovery. To move it, omit recover.`;
  if (awaitsRecovery(guest))
    return 'HA manages it, and recovers it within minutes. pve_diagnose shows how far that is.';
  if (!isHaManaged(guest)) return undefined;
  // HA accepts no other state for a guest that has failed.
  const states = ha === 'error' ? ['disabled', 'ignored'] : ['ignored'];
  const commands = states.map((state) => `ha-manager set ${haId(guest)} --state ${state}`);
  return `HA manages it, but does not recover it in the state ${ha}. On a node, run ${commands.join(', and once HA shows that state, ')}. Then repeat the call.`;
}

async function requireDead(context: Context, node: string, members: Members, configs: Configs): Promise<void> {
  const probe = (via: string) => attempt(requireSilence(context, { node, via }, members, configs));
  const verdicts = await Promise.all(members.survivors.slice(0, WITNESSES).map(probe));
  const failures = verdicts.filter((verdict) => verdict instanceof Failure);
  // One witness whose SSH fails must not block a recovery, but one sign of life does.
  const refusal = failures.find(({ code }) => code === 'conflict') ?? failures[verdicts.length - 1];
  if (refusal) throw refusal;
  const [first = [], ...others] = verdicts.flatMap((verdict) => (verdict instanceof Failure ? [] : [verdict]));
  for (const { address, detail } of first)
    if (others.every((unsent) => unsent.some((each) => each.address === address)))
      context.warn(
        `no probe could be sent to ${node} at ${address}, so it may be alive: ${detail ?? 'no reason given'}`,
      );
}

function checkTarget({ inventory }: Survey, target: string): void {
  checkNode(inventory, target);
  const silence = inventory.silent.get(target);
  if (silence) throw new Failure('unreachable', `the node ${target} ${silence}. Choose another, or omit target.`);
}

function reasonOf({ outcome }: Recovery): string | undefined {
  return typeof outcome === 'string' ? outcome : 'code' in outcome ? outcome.message : undefined;
}

function nothingToRecover(recoveries: readonly Recovery[]): Failure {
  const [code = 'conflict'] = recoveries.flatMap(({ outcome }) =>
    typeof outcome !== 'string' && 'code' in outcome ? outcome.code : [],
  );
  const [only, second] = recoveries;
  if (only && !second && typeof only.outcome !== 'string') return new Failure(code, reasonOf(only) ?? '');
  const reasons = recoveries.slice(0, SHOWN_REASONS).map((each) => `\n- ${label(each.guest)}: ${reasonOf(each)}`);
  const more = recoveries.length - reasons.length;
  return new Failure(code, `no guest was recovered.${reasons.join('')}${more > 0 ? `\n- and ${more} more` : ''}`);
}

export async function planRecovery(input: RecoverInput, context: Context): Promise<Plan<RecoveryWork>> {
  const { vmid: selector, target, parallel = DEFAULT_PARALLEL } = input;
  if (input.storage)
    throw new Failure(
      'invalid_input',
      'recover moves no disks, so it takes no storage. Move them later with pve_configure.',
    );
  requireSsh(context, 'recover');
  await requirePrivileges(context, ['/'], PRIVILEGES.cluster);
  const members = await readMembers(context);
  const found = await surveyCluster(context, selectsByState(selector) || apartNeedsStates(input.apart));
  if (target) checkTarget(found, target);
  const filesOn = new Map<string, GuestFiles>();
  for (const node of members.lost.keys())
    if (found.inventory.guests.some((guest) => guest.node === node))
      filesOn.set(node, await readFromAny(context, node, members));
  const inventory = withNames(found.inventory, filesOn);
  const survey = { ...found, inventory };

  const { guests } = await requireGuests(context, inventory, selector);
  const stranded = guests.filter((guest) => whyLeft(guest, inventory, members) === undefined);
  await context.api.checkGuests(stranded.map(({ vmid }) => vmid));
  const apart = await selectApart(context, inventory, input.apart);
  if (target) refuseOneTarget(apart, stranded, target);
  // This comes before any offer, since a restored copy must not run beside its original either.
  for (const node of new Set(stranded.map((guest) => guest.node)))
    await requireDead(context, node, members, filesOn.get(node)?.configs ?? new Map());

  const definitions = await getStorageDefinitions(context.api);
  const homes = new Homes(context, survey, await NodeRanking.read(context, inventory), apart);
  const replicas = new Replicas(context, members.survivors, definitions);
  const planning: Planning = { context, survey, definitions, homes, replicas, target };
  const recoveries: Recovery[] = [];
  const moves: PlanStep[] = [];
  for (const guest of guests) {
    context.progress(`planning for ${label(guest)}`);
    const config = filesOn.get(guest.node)?.configs.get(guest.vmid);
    const snapshots = filesOn.get(guest.node)?.snapshots.get(guest.vmid) ?? new Map();
    const left = whyLeft(guest, inventory, members);
    const plan =
      left ??
      (config ? await attempt(planGuest(planning, guest, config, snapshots)) : `${guest.node} no longer has it.`);
    const isRefused = plan instanceof Failure;
    if (typeof plan !== 'string' && !isRefused) moves.push(...plan.steps);
    const outcome =
      typeof plan === 'string' ? plan : isRefused ? { code: plan.code, message: plan.message } : plan.work;
    recoveries.push({ guest: summaryOf(guest), outcome });
  }
  if (moves.length === 0) throw nothingToRecover(recoveries);

  const recovered = stranded
    .filter(({ vmid }) => moves.some((step) => step.vmid === vmid))
    .map((guest) => ({ guest, config: filesOn.get(guest.node)?.configs.get(guest.vmid) ?? {} }));
  await warnOfCopies(context, inventory, recovered);

  const dead = [...new Set(moves.flatMap(({ before }) => before ?? []))];
  context.warn(
    `silence does not prove that ${joinFirst(dead)} is off. If it is only cut off, it still writes to the shared disks, so start no recovered guest unless it is off. Once it has rejoined, it no longer has these guests, and does not start them.`,
  );
  const losing = moves.filter(({ concerns }) => concerns?.length).length;
  const loss = losing > 0 ? `, ${losing} with LOSS of recent data` : '';
  const summary = {
    action: `treat ${joinFirst(dead, 3)} as POWERED OFF (say yes only if you made sure), and recover ${plural(moves.length, 'guest')}${loss}`,
    vmids: moves.flatMap(({ vmid }) => vmid ?? []),
    named: recovered.map(({ guest: { vmid, name } }) => ({ vmid, name })),
  };
  const stays = recoveries.flatMap((each): PlanStep | [] => {
    const { guest } = each;
    const reason = reasonOf(each)?.replaceAll('\n', ' ');
    return reason ? { vmid: guest.vmid, action: `leave ${label(guest)} on ${guest.node}: ${reason}` } : [];
  });
  return {
    work: { recoveries, selected: isSelector(selector), parallel },
    steps: [...moves.map((step) => ({ ...step, summary })), ...stays],
  };
}
