import type { Context } from '../../../cluster/context.ts';
import { type LiveGuest, label, readGuest, refuseLocked } from '../../../cluster/guest.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import { holdsAll } from '../../../cluster/permissions.ts';
import { priorityOf } from '../../../cluster/placement/ha-rules.ts';
import { type MigrationFacts, readMigrationFacts } from '../../../cluster/placement/migration-facts.ts';
import { isReplicated, replicasOf } from '../../../cluster/placement/replication.ts';
import type { Targets } from '../../../cluster/placement/targets.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import { isHaManaged } from '../../../guard/ha-affinity.ts';
import { getHaRebalancing } from '../../../pve/api/options.ts';
import { AUDIT } from '../../../pve/privileges.ts';
import { type GuestHistories, MOST_GUESTS } from './history.ts';
import { type Load, type NodeLoad, percentOf, RESOURCES, sumOf } from './load.ts';
import type { Movable } from './search.ts';

export interface Candidate extends Movable {
  guest: LiveGuest;
  facts: MigrationFacts;
  /** The guests that HA takes along. */
  along: LiveGuest[];
}

const FEWEST_GUESTS = 30;

/** What a move costs beyond a live one on shared disks, which costs 1. */
const EXTRA = { restart: 2, replica: 0.25, copy: 1, copyPerTiB: 2 };

function costOf(facts: MigrationFacts, node: string): number {
  const copied = facts.local.filter((disk) => disk.role !== 'cloudinit' && !isReplicated(facts, disk, node));
  const tebibytes = copied.reduce((sum, { bytes = 0 }) => sum + bytes, 0) / 2 ** 40;
  const disks = copied.length > 0 ? EXTRA.copy + EXTRA.copyPerTiB * tebibytes : 0;
  return (
    1 + disks + (replicasOf(facts).length > 0 ? EXTRA.replica : 0) + (facts.mode === 'restart' ? EXTRA.restart : 0)
  );
}

function presentLoad({ figures }: ListedGuest): Load {
  return { mem: figures.mem ?? 0, cpu: (figures.cpu ?? 0) * (figures.maxcpu ?? figures.cpus ?? 0) };
}

/**
 * Chooses the guests to look at, when there are too many: again and again from the node that is furthest above the
 * mean, its largest guest that is not larger than the spread. Their present figures serve only for this choice.
 */
export function shortlist(
  guests: readonly ListedGuest[],
  nodes: readonly NodeLoad[],
  histories: GuestHistories,
  shown: readonly number[],
): ListedGuest[] {
  const chosen = new Set(guests.filter(({ vmid }) => histories.has(vmid)));
  const unread = MOST_GUESTS - histories.count;
  if (guests.length <= chosen.size + unread) return [...guests];
  // Nodes take requests too, so a plan for many of them looks at fewer guests to answer as soon.
  const most = chosen.size + Math.min(unread, Math.max(FEWEST_GUESTS, MOST_GUESTS - 2 * nodes.length));
  for (const guest of guests) if (shown.includes(guest.vmid) && chosen.size < most) chosen.add(guest);
  const mean = percentOf(sumOf(nodes.map(({ used }) => used)), sumOf(nodes.map(({ size }) => size)));
  const queues = RESOURCES.flatMap((resource) => {
    const lowest = Math.min(...nodes.map(({ used, size }) => percentOf(used, size)[resource]));
    return nodes.map(({ node, used, size }) => {
      const level = percentOf(used, size)[resource];
      const waiting = guests
        .filter((guest) => guest.node === node)
        .map((guest) => {
          const share = percentOf(presentLoad(guest), size)[resource];
          // A container would restart, so a VM of half its size comes first.
          return { guest, share, rank: share > level - lowest ? -share : share / (guest.type === 'vm' ? 1 : 2) };
        });
      return { excess: level - mean[resource], waiting: waiting.sort((a, b) => a.rank - b.rank) };
    });
  });
  while (chosen.size < most) {
    const [queue] = queues.filter(({ waiting }) => waiting.length > 0).sort((a, b) => b.excess - a.excess);
    const next = queue?.waiting.pop();
    if (!queue || !next) break;
    chosen.add(next.guest);
    // Only half counts, since some candidates will turn out not to be movable.
    queue.excess -= Math.max(0.1, next.share / 2);
  }
  return [...chosen];
}

/** Why HA's guests must stay, if they must. */
export async function whyHaGuestsStay(context: Context): Promise<string | undefined> {
  if (!(await holdsAll(context, '/', [AUDIT.cluster])))
    return `HA's rules cannot be read without ${AUDIT.cluster} on /.`;
  return (await getHaRebalancing(context.api))
    ? 'HA rebalances its guests itself (ha-auto-rebalance), and would undo a move.'
    : undefined;
}

export interface Survey {
  candidates: Candidate[];
  /** Why each of the other guests stays. */
  staying: Map<ListedGuest, string>;
}

interface Member {
  facts: MigrationFacts;
  load: Load;
  nodes: string[];
}

/** Learns of each guest what it weighs, where it may go, and at what cost. */
export async function surveyGuests(
  context: Context,
  guests: readonly ListedGuest[],
  setting: { targets: Targets; histories: GuestHistories; nodes: string[]; mayFollow: (guest: ListedGuest) => boolean },
): Promise<Survey> {
  const { targets, histories, nodes, mayFollow } = setting;
  const { affinities, apart } = await targets.rulesFor(guests);

  const readMember = async (listed: ListedGuest): Promise<Member> => {
    const load = await histories.usual(listed);
    if (load instanceof Failure) throw load;
    await context.api.checkGuests([listed.vmid]);
    const guest = await readGuest(context, listed);
    refuseLocked(guest);
    if (guest.state !== listed.state) throw new Failure('conflict', `it is ${guest.state}.`);
    const facts = await readMigrationFacts(context, guest, await targets.storagesOn(guest.node));
    const affinity = isHaManaged(guest) ? affinities.get(guest.vmid) : undefined;
    const replicas = replicasOf(facts);
    const obstacles = [...(await targets.obstaclesOf(facts, nodes))];
    const open = obstacles.flatMap(([node, found]) => (found.length === 0 ? node : []));
    if (open.length === 0) throw new Failure('conflict', `${obstacles[0]?.[1].join('. Also, ')}.`);
    const replicated = open.filter((node) => replicas.length === 0 || replicas.includes(node));
    if (replicated.length === 0) throw new Failure('conflict', `it is replicated only to ${joinFirst(replicas)}.`);
    const kept: string[] = [];
    for (const node of replicated) {
      const isAsGood = priorityOf(affinity, node) >= priorityOf(affinity, guest.node);
      if (isAsGood && (await targets.failbackFrom(guest, node)).length === 0) kept.push(node);
    }
    if (kept.length === 0) throw new Failure('conflict', `${affinity?.source ?? 'HA'} prefers another node for it.`);
    return { facts, load, nodes: kept };
  };

  const readCandidate = async (listed: ListedGuest): Promise<Candidate | undefined> => {
    const ids = await targets.companionsOf(listed);
    if (guests.some(({ vmid }) => vmid < listed.vmid && ids.includes(vmid))) return undefined;
    const others = ids.map((vmid) => {
      const other = targets.inventory.guests.find((guest) => guest.vmid === vmid);
      if (other?.node === listed.node && (guests.includes(other) || mayFollow(other))) return other;
      throw new Failure('conflict', `HA would take ${label(other ?? { vmid })} along, which this call may not move.`);
    });
    const leader = await readMember(listed);
    const members = [leader, ...(await mapLimited(others, 4, readMember))];
    const open = leader.nodes.filter((node) => members.every((member) => member.nodes.includes(node)));
    const vmids = [listed.vmid, ...ids];
    const sets = apart.filter((set) => set.vmids.some((vmid) => vmids.includes(vmid)));
    const kept = new Set(sets.flatMap((set) => set.vmids).filter((vmid) => !vmids.includes(vmid)));
    const rivals = kept.size > 0 ? targets.inventory.guests.filter(({ vmid }) => kept.has(vmid)) : [];
    const running = members.filter(({ facts }) => facts.guest.state !== 'stopped');
    return {
      vmid: listed.vmid,
      guest: leader.facts.guest,
      facts: leader.facts,
      along: members.slice(1).map(({ facts }) => facts.guest),
      guests: members.length,
      from: listed.node,
      load: sumOf(members.map(({ load }) => load)),
      needs: running.reduce((sum, { facts }) => sum + (facts.guest.maxmem ?? 0), 0),
      takes: running.reduce(
        (sum, { facts, load }) => sum + Math.min(facts.guest.maxmem ?? 0, Math.max(load.mem, facts.guest.mem ?? 0)),
        0,
      ),
      frees: running.reduce((sum, { facts, load }) => sum + Math.min(load.mem, facts.guest.mem ?? 0), 0),
      costs: new Map(open.map((node) => [node, members.reduce((sum, { facts }) => sum + costOf(facts, node), 0)])),
      rivals: new Map(rivals.map(({ vmid, node }) => [vmid, node])),
    };
  };

  const staying = new Map<ListedGuest, string>();
  const read = await mapLimited(guests, 16, async (guest) => {
    const candidate = await attempt(readCandidate(guest));
    if (!(candidate instanceof Failure)) return candidate ?? [];
    staying.set(guest, candidate.message.replaceAll('\n', ' '));
    return [];
  });
  // The search knows guests that move together by the first of them.
  const leaders = new Map(read.flat().flatMap(({ vmid, along }) => along.map((other) => [other.vmid, vmid])));
  const candidates = read.flat().map((each) => ({
    ...each,
    rivals: new Map([...each.rivals].map(([vmid, node]) => [leaders.get(vmid) ?? vmid, node])),
  }));
  return { candidates, staying };
}
