import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import {
  type GuestSummary,
  guestSummary,
  type LiveGuest,
  label,
  refuseLocked,
  summaryOf,
} from '../../../cluster/guest.ts';
import { follow } from '../../../cluster/guests/find-guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { keepsConnections } from '../../../cluster/placement/conntrack.ts';
import { readMigrationFacts } from '../../../cluster/placement/migration-facts.ts';
import type { TargetOptions, Targets } from '../../../cluster/placement/targets.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { isHaManaged } from '../../../guard/ha-affinity.ts';
import { type Job, once } from '../../../jobs/job.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { flagSlot, slot } from '../../../jobs/slot.ts';
import { write } from '../../../jobs/write.ts';
import { hasReason } from '../../../pve/errors.ts';
import { path } from '../../../pve/request.ts';
import { awaitArrival, awaitHaManager } from './arrival.ts';
import { awaitCompanions } from './companions.ts';
import { checkPeers, peer, peersOf, turnsWith } from './peers.ts';
import { PRIVILEGES } from './privileges.ts';
import { migrateRequest, migrateWrite, migrationPrivileges } from './request.ts';

const HA_TASK = slot('asked HA', z.string());
const MOVED = flagSlot('travelled');
const PEERS_CHECKED = flagSlot('peers checked');
const AT_ITS_TURN = slot('at its turn', guestSummary);

const mode = z.enum(['live', 'restart', 'offline']);

export const migrateFields = guestSummary.extend({
  from: z.string().optional(),
  mode: mode.optional(),
  already: z.boolean().optional(),
  taken_along: z.array(guestSummary).optional(),
});

export const migrationWork = z.object({
  target: z.string(),
  mode,
  storage: z.string().optional(),
  localDisks: z.boolean(),
  conntrack: z.boolean().optional(),
  ha: z.boolean(),
  /** The storages that its local disks leave. */
  origins: z.array(z.string()),
  /** The guests that HA takes along, as far as the login sees them. */
  along: z.array(guestSummary).optional(),
  /** The guests that `apart` or HA keeps it away from. They move in turn. */
  peers: z.array(peer).optional(),
  /** It also takes turns with the other moves that have one of these keys. */
  turns: z.array(z.string()).optional(),
});

export type MigrationWork = z.infer<typeof migrationWork>;
export type MigrateFields = z.infer<typeof migrateFields>;

const MODE_WORDS = { live: 'live', offline: 'while stopped', restart: 'by shutting it down and starting it again' };

/** Checks that the guest can move, and reserves room for it in `targets`. */
export async function planMigration(
  context: Context,
  guest: LiveGuest,
  options: TargetOptions,
  targets: Targets,
): Promise<Plan<MigrationWork>> {
  if (targets.inventory.nodes.length === 1)
    throw new Failure('conflict', `${label(guest)} cannot migrate, since ${guest.node} is the only node.`);
  refuseLocked(guest);
  await requirePrivileges(context, [`/vms/${guest.vmid}`], migrationPrivileges(options));
  const facts = await readMigrationFacts(context, guest, await targets.storagesOn(guest.node));
  const ha = isHaManaged(guest);
  const localDisks = facts.local.length + facts.hidden.length > 0;
  const storage = localDisks ? options.storage : undefined;
  if (options.storage && !storage)
    context.warn(`the disks of ${label(guest)} are shared, and stay where they are. pve_configure moves them.`);
  if (storage && ha) {
    throw new Failure(
      'invalid_input',
      `HA manages ${label(guest)}, and would ignore storage. Omit it, and move the disks with pve_configure.`,
    );
  }
  if (storage) await requirePrivileges(context, [path`/storage/${storage}`], PRIVILEGES.storage.storage);
  const target = await targets.choose(facts, { ...options, storage });
  const origins = [...new Set([...facts.local.flatMap((disk) => disk.storage ?? []), ...facts.hidden])];
  const companions = await targets.companionsOf(guest);
  const seen = targets.inventory.guests.filter(({ vmid }) => companions.includes(vmid));
  const unseen = companions.filter((vmid) => !seen.some((other) => other.vmid === vmid));
  if (unseen.length > 0)
    context.warn(
      `HA takes guest ${joinFirst(unseen)} along with ${label(guest)}, which this login cannot see or follow.`,
    );
  const along = seen.filter(({ node }) => node !== target).map(summaryOf);
  const conntrack = await keepsConnections(context, facts, target);
  const peers = await peersOf(guest, targets);
  // Containers with a tag in common may well back each other up.
  const listed =
    facts.mode === 'restart' ? targets.inventory.guests.find(({ vmid }) => vmid === guest.vmid) : undefined;
  const turns = listed?.tags.map((tag) => `restart of tag ${tag}`);
  const work = { target, mode: facts.mode, storage, localDisks, conntrack, ha, origins, along, peers, turns };
  const copying = facts.local.length > 0 ? `, copying its local disks${storage ? ` to ${storage}` : ''}` : '';
  const action = `migrate ${label(guest)} ${MODE_WORDS[work.mode]}${ha ? ', through HA' : ''}${copying}`;
  return {
    work,
    steps: [
      {
        vmid: guest.vmid,
        action,
        before: guest.node,
        after: target,
        request: migrateRequest(guest, work),
        choices: { [`target of ${guest.vmid}`]: target },
      },
    ],
  };
}

async function sendMigration(job: Job, guest: GuestSummary, work: MigrationWork): Promise<boolean> {
  const step = migrateWrite(guest, work);
  const asked = `asked HA to migrate ${label(guest)} to ${work.target}`;
  const { upid } = await write(job, 'migrate', work.ha ? { ...step, did: asked } : step);
  if (!work.ha) return true;
  if (upid && work.along?.length) job.remember(HA_TASK, upid);
  await awaitHaManager(job, guest, work.target, upid);
  return true;
}

function noteUndo(job: Job, guest: GuestSummary, { target, storage, origins, peers }: MigrationWork): void {
  const back = storage && origins.length === 1 ? origins[0] : undefined;
  const args = { target: guest.node, storage: back, ...(peers?.length && { peers, change: job.id }) };
  job.undoable('migrate', { vmid: guest.vmid, by: 'migrate', args, left: { node: target } });
  if (storage && !back)
    job.undoable('disks', {
      cannot: `the move of the disks of ${label(guest)} from ${joinFirst(origins)} to ${storage}`,
    });
}

async function move(job: Job, guest: GuestSummary, work: MigrationWork): Promise<MigrateFields> {
  const { target } = work;
  if (work.peers?.length) await once(job, PEERS_CHECKED, () => checkPeers(job, guest, work));
  const outcome = await attempt(once(job, MOVED, () => sendMigration(job, guest, work)));
  const failure = outcome instanceof Failure ? outcome : undefined;
  // Proxmox says "migration problems" when something fails after the guest has moved.
  const mayHaveMoved = !failure || hasReason(failure, /migration problems/);
  if (failure && !mayHaveMoved && !hasReason(failure, /migration aborted|interrupt/)) throw failure;

  const arrival = await attempt(awaitArrival(job, guest, target, mayHaveMoved ? (work.ha ? 60_000 : 10_000) : 0));
  if (arrival instanceof Failure) {
    if (!failure) throw arrival;
    throw new Failure('outcome_unknown', `${failure.message}\nWhere it is now is unknown: ${arrival.message}`);
  }
  const { now, arrived } = arrival;
  for (const node of [guest.node, target]) job.recent.mark({ ...guest, node });
  if (mayHaveMoved && now?.node === target) noteUndo(job, guest, work);
  if (mayHaveMoved && now && arrived) {
    const errors = failure?.message.split('\n').filter((line) => line.includes('ERROR:'));
    if (errors) job.warn(`${label(guest)} has moved, but Proxmox reported problems: ${errors.join(' ')}`);
    if (work.mode === 'restart') job.warn(`${label(guest)} was restarted, since containers cannot move live.`);
    job.did(migrateWrite(guest, work).did);
    return { ...summaryOf(now), from: guest.node, mode: work.mode };
  }
  const found = now
    ? `${label(guest)} is on ${now.node}, ${now.state}${now.lock ? ` and locked (${now.lock})` : ''}`
    : `${label(guest)} cannot be found`;
  throw failure
    ? new Failure(failure.code, `${failure.message}\n${found}.`)
    : new Failure('failed', `Proxmox reported success for the migration to ${target}, but ${found}. See its tasks.`);
}

export async function applyMigration(job: Job, guest: GuestSummary, work: MigrationWork): Promise<MigrateFields> {
  const { target, along = [] } = work;
  const turns = [...turnsWith(guest, work.peers), ...(work.turns ?? [])];
  if (along.length === 0) return job.inTurn(turns, () => move(job, guest, work));
  // One request moves all guests that HA keeps together, so each waits to see whether it was taken along.
  return job.inTurn([...turns, ...[guest, ...along].map(({ vmid }) => `migration ${vmid}`)], async () => {
    const now = await once(job, AT_ITS_TURN, async () => summaryOf(await follow(job, guest)));
    // It needs no undo of its own: HA takes it along on the way back too.
    if (now.node === target && now.state === guest.state) return { ...now, from: guest.node, mode: work.mode };
    const moved = await move(job, guest, work);
    return { ...moved, taken_along: await awaitCompanions(job, along, target, job.recall(HA_TASK)) };
  });
}
