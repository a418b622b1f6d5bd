import type { Context } from '../../../cluster/context.ts';
import { type GuestSummary, label, readGuest, summaryOf } from '../../../cluster/guest.ts';
import type { ListedGuest } from '../../../cluster/inventory.ts';
import type { HaRules } from '../../../cluster/placement/ha-rules.ts';
import type { Targets } from '../../../cluster/placement/targets.ts';
import { mapLimited } from '../../../core/concurrency.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Plan } from '../../../jobs/operation.ts';
import { type MigrationWork, planMigration } from '../../guests/migrate/index.ts';

export interface Placed {
  guest: GuestSummary;
  move: Plan<MigrationWork> | Failure;
  /** The guest that HA takes it along with. */
  follows?: number;
}

/** Guests that must all go to one node, or all stay. */
type Group = ListedGuest[];

const stuckIn = (placed: Placed[]): Placed[] => placed.filter(({ move }) => move instanceof Failure);

/** Finds a node for each guest that must leave. */
class Placement {
  /** The guests that HA keeps with each one that must leave. */
  readonly #companions = new Map<number, number[]>();

  constructor(
    private readonly context: Context,
    private readonly targets: Targets,
    private readonly rules: HaRules,
    private readonly among: readonly string[] | undefined,
  ) {}

  /** Guests with rules are placed first, and large guests before small ones. */
  async placeAll(leaving: readonly ListedGuest[]): Promise<Placed[]> {
    const { affinities, apart } = this.rules;
    await mapLimited(leaving, 8, async (guest) => {
      const companions = await this.targets.companionsOf(guest);
      if (companions.length > 0) this.#companions.set(guest.vmid, companions);
    });
    const bound = new Set([...affinities.keys(), ...this.#companions.keys(), ...apart.flatMap(({ vmids }) => vmids)]);
    const bySize = leaving.toSorted((a, b) => (b.figures.maxmem ?? 0) - (a.figures.maxmem ?? 0));
    const groups = bySize
      .filter(({ vmid }) => bound.has(vmid))
      .flatMap((guest) => {
        const companions = new Set([guest.vmid, ...(this.#companions.get(guest.vmid) ?? [])]);
        const group = bySize.filter(({ vmid }) => companions.has(vmid));
        return group[0] === guest ? [group] : [];
      });
    const first = await this.#placeBound(groups);
    const free = bySize.filter(({ vmid }) => !bound.has(vmid));
    return [...first, ...(await mapLimited(free, 8, (guest) => this.#place(guest)))];
  }

  /**
   * An early guest can take the only node that a later one could use, so a second try places the stuck guests first.
   */
  async #placeBound(groups: Group[]): Promise<Placed[]> {
    const toStart = this.targets.checkpoint();
    const first = await this.#placeInTurn(groups);
    const stuck = new Set(stuckIn(first).map(({ guest }) => guest.vmid));
    if (stuck.size === 0 || stuck.size === first.length) return first;
    const toFirst = this.targets.checkpoint();
    toStart();
    const urgency = (group: Group): number => Number(group.some(({ vmid }) => stuck.has(vmid)));
    const second = await this.#placeInTurn(groups.toSorted((a, b) => urgency(b) - urgency(a)));
    if (stuckIn(second).length < stuck.size) return second;
    toFirst();
    return first;
  }

  async #placeInTurn(groups: Group[]): Promise<Placed[]> {
    const placed: Placed[] = [];
    for (const group of groups) placed.push(...(await this.#placeGroup(group)));
    return placed;
  }

  /** Tries the first guest's nodes in turn, until one takes the others too. */
  async #placeGroup([head, ...rest]: Group): Promise<Placed[]> {
    if (!head) return [];
    const toStart = this.targets.checkpoint();
    const tried = new Map<string, string>();
    for (;;) {
      const leader = await this.#place(head, tried);
      if (leader.move instanceof Failure) {
        const move = new Failure('conflict', `HA keeps it with ${label(head)}, which cannot move.`);
        return [leader, ...rest.map((guest) => ({ guest: summaryOf(guest), move }))];
      }
      const { target } = leader.move.work;
      const followers: Placed[] = [];
      for (const guest of rest) followers.push({ ...(await this.#place(guest, tried, target)), follows: head.vmid });
      const refusal = followers.map(({ move }) => move).find((move) => move instanceof Failure);
      if (!refusal) return [leader, ...followers];
      toStart();
      const why = refusal.message.replaceAll('\n', ' ').replace(/\.$/, '');
      tried.set(target, `HA would take ${joinFirst(rest.map(label))} along, but ${why}`);
    }
  }

  async #place(listed: ListedGuest, tried?: ReadonlyMap<string, string>, only?: string): Promise<Placed> {
    const { context } = this;
    const guest = await attempt(readGuest(context, listed));
    if (guest instanceof Failure) return { guest: summaryOf(listed), move: guest };
    const options = {
      among: only ? [only] : this.among,
      objections: (node: string) => [tried?.get(node) ?? [], this.#objections(listed, node)].flat(),
    };
    const move = await attempt(planMigration(context, guest, options, this.targets));
    return { guest: summaryOf(guest), move };
  }

  /** HA would fetch a companion from a third node, and the plan may touch only this node's guests. */
  #objections(guest: ListedGuest, node: string): string[] {
    const companions = this.#companions.get(guest.vmid) ?? [];
    return this.targets.inventory.guests
      .filter((other) => companions.includes(other.vmid) && other.node !== guest.node && other.node !== node)
      .map((other) => `HA keeps it with ${label(other)}, which is on ${other.node}`);
  }
}

/** HA returns a running guest to the node, if that is among the ones that it ranks highest. */
async function failsBack(chooser: Targets, guest: ListedGuest, { move }: Placed): Promise<boolean> {
  const others = chooser.inventory.nodes.map(({ node }) => node).filter((node) => node !== guest.node);
  const targets = move instanceof Failure ? others : [move.work.target];
  const preferred = await Promise.all(targets.map((target) => chooser.failbackFrom(guest, target)));
  return preferred.length > 0 && preferred.every((nodes) => nodes.includes(guest.node));
}

/** Finds a node for each guest. `returning` are those that HA would move back to the node that they leave. */
export async function placeGuests(
  context: Context,
  chooser: Targets,
  leaving: readonly ListedGuest[],
  among?: readonly string[],
): Promise<{ placed: Placed[]; returning: ListedGuest[] }> {
  const placed = await new Placement(context, chooser, await chooser.rulesFor(leaving), among).placeAll(leaving);
  const returning: ListedGuest[] = [];
  for (const each of placed) {
    const guest = leaving.find(({ vmid }) => vmid === each.guest.vmid);
    if (guest && (await failsBack(chooser, { ...guest, state: each.guest.state }, each))) returning.push(guest);
  }
  return { placed, returning };
}
