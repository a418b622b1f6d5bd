import { attempt, Failure } from '../../core/errors.ts';
import { formatSize } from '../../core/units.ts';
import { HaAffinity, isHaManaged } from '../../guard/ha-affinity.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import { AUDIT } from '../../pve/privileges.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { type LiveGuest, label } from '../guest.ts';
import { checkNode, freeMemoryOf, type Inventory, isOffline } from '../inventory.ts';
import { readStorages, storageNamed } from '../storage/storage.ts';
import { Bookings } from './bookings.ts';
import { Bridges, type Findings } from './bridges.ts';
import type { MigrationFacts } from './migration-facts.ts';
import { NodeRanking } from './nodes.ts';
import { type Destination, obstaclesToArriving, obstaclesToLeaving, spaceNeeded } from './obstacles.ts';
import { Processors } from './processors.ts';

export interface TargetOptions {
  /** This node is used even if it is short of memory or space. */
  target?: string;
  /** The nodes to choose from when there is no `target`. By default, all. */
  among?: readonly string[];
  storage?: string;
  /** The caller's own reasons against a node. */
  objections?(node: string): string[];
  /** A node of higher rank wins, whatever its free memory. */
  rank?(node: string): number;
}

interface Verdict {
  node: string;
  obstacles: string[];
  /** What the node may run out of. These are not obstacles, since caches and thin disks make the figures inexact. */
  shortages: string[];
  doubts?: string[];
}

interface Survey {
  storages: Storage[];
  /** What was found about the node's bridges and processor. */
  findings: Findings[];
}

const memoryNeeded = ({ guest, mode }: MigrationFacts): number => (mode === 'offline' ? 0 : (guest.maxmem ?? 0));

/** Chooses targets for the guests of one plan, counting what the earlier ones will take. */
export class Targets {
  readonly #storages = new Map<string, Promise<Storage[]>>();
  readonly #bridges: Bridges;
  readonly #processors: Processors;
  readonly ha: HaAffinity;
  /** The target that was chosen for each guest so far. */
  #chosen = new Map<number, string>();
  /** The keys are `node` for memory and `node/storage` for disk space. */
  #booked = new Bookings();

  constructor(
    private readonly context: Context,
    readonly inventory: Inventory,
    /** Nodes for which a drain was seen to be planned. They are chosen last. */
    private readonly emptying = new Set<string>(),
  ) {
    this.#bridges = new Bridges(context);
    this.#processors = new Processors(context);
    this.ha = new HaAffinity(context.api);
  }

  /** The guests that HA keeps with this one. If they cannot be read, the guard warns or refuses later. */
  async companionsOf(guest: Pick<LiveGuest, 'vmid' | 'node' | 'type' | 'ha'>): Promise<number[]> {
    const companions = isHaManaged(guest) ? await this.ha.keptWith(guest) : [];
    return companions instanceof Failure ? [] : companions;
  }

  chosenFor(vmid: number): string | undefined {
    return this.#chosen.get(vmid);
  }

  storagesOn(node: string, withinMs?: number): Promise<Storage[]> {
    const storages = this.#storages.get(node) ?? readStorages(this.context, node, withinMs);
    this.#storages.set(node, storages);
    return storages;
  }

  /** The target, or else the node with the most free memory that has room. Throws with every obstacle. */
  async choose(facts: MigrationFacts, options: TargetOptions): Promise<string> {
    const { target, among, storage } = options;
    const { guest } = facts;
    const stuck = obstaclesToLeaving(facts);
    if (stuck.length > 0) throw new Failure('conflict', `${label(guest)} cannot migrate: ${stuck.join('. Also, ')}.`);
    const nodes = target ? [target] : (among ?? this.inventory.nodes.map(({ node }) => node));
    const companions = await this.companionsOf(guest);
    const ranking = await NodeRanking.read(this.context, this.inventory, target);
    if (ranking.gap)
      this.context.warn(
        `targets are chosen without knowing which nodes are in HA maintenance mode: ${ranking.gap.message}`,
      );
    const surveyed = await Promise.all(
      nodes
        .filter((node) => node !== guest.node)
        .map(async (node) => ({ node, survey: await attempt(this.#survey(facts, node, target !== undefined)) })),
    );
    // There is no `await` from here on, so that guests planned concurrently see each other's bookings.
    const { drains } = this.context.api;
    for (const node of drains.nodes()) this.emptying.add(node);
    const [shared] = companions.flatMap((vmid) => this.#chosen.get(vmid) ?? []);
    const verdicts = surveyed.map(({ node, survey }): Verdict => {
      const objections = [
        drains.objection(node) ?? [],
        shared && shared !== node ? `HA keeps it with a guest that goes to ${shared}` : [],
        options.objections?.(node) ?? [],
      ].flat();
      if (objections.length > 0) return { node, obstacles: objections, shortages: [] };
      if (ranking.isInMaintenance(node)) return { node, obstacles: ['it is in HA maintenance mode'], shortages: [] };
      if (!(survey instanceof Failure))
        return this.#judge(facts, { node, storages: survey.storages, storage }, survey.findings);
      if (target) throw survey;
      return { node, obstacles: [survey.message.replace(/\.$/, '')], shortages: [] };
    });
    const shown = this.context.choices?.[`target of ${guest.vmid}`];
    const fitting = verdicts.filter(
      ({ obstacles, shortages }) => obstacles.length === 0 && (target || shortages.length === 0),
    );
    const [first] = ranking.sort(
      fitting.map(({ node }) => node),
      [(node) => !this.emptying.has(node), (node) => options.rank?.(node) ?? 0, (node) => node === shown],
      (node) => this.#freeMemory(node),
    );
    const best = fitting.find(({ node }) => node === first);
    if (!best) throw refusal(facts, verdicts, target);
    for (const shortage of best.shortages) this.context.warn(`${label(guest)} may not fit: ${shortage}.`);
    if (!target && this.#freeMemory(best.node) === undefined)
      this.context.warn(`${best.node} was chosen without knowing its free memory, which needs ${AUDIT.node}.`);
    for (const doubt of best.doubts ?? []) this.context.warn(doubt);
    this.#booked.add(best.node, memoryNeeded(facts));
    for (const [name, bytes] of spaceNeeded(facts, { storage })) this.#booked.add(`${best.node}/${name}`, bytes);
    this.#chosen.set(guest.vmid, best.node);
    return best.node;
  }

  /** Saves the bookings, and gives a function that restores them. */
  checkpoint(): () => void {
    const [booked, chosen] = [this.#booked.copy(), new Map(this.#chosen)];
    return () => {
      this.#booked = booked.copy();
      this.#chosen = new Map(chosen);
    };
  }

  async #survey(facts: MigrationFacts, node: string, isWanted: boolean): Promise<Survey> {
    checkNode(this.inventory, node);
    if (isOffline(this.inventory, node)) throw new Failure('unreachable', `the node ${node} is offline.`);
    const storages = await this.storagesOn(node, isWanted ? undefined : OPTIONAL_READ_MS);
    const findings = [this.#bridges.judge(facts.config, facts.guest.node, node), this.#processors.judge(facts, node)];
    return { storages, findings: await Promise.all(findings) };
  }

  #judge(facts: MigrationFacts, { node, storages: listed, storage }: Destination, findings: Findings[]): Verdict {
    const storages = listed.map((row) => ({ ...row, avail: this.#booked.left(`${node}/${row.storage}`, row.avail) }));
    const short = (what: string, needed: number, free = Infinity): string[] =>
      needed > free ? [`it needs ${formatSize(needed)} of ${what}, and ${node} has ${formatSize(free)} free`] : [];
    const shortages = [
      ...short('memory', memoryNeeded(facts), this.#freeMemory(node)),
      ...[...spaceNeeded(facts, { storage })].flatMap(([name, bytes]) =>
        short(name, bytes, storageNamed(storages, name)?.avail),
      ),
    ];
    const obstacles = [
      ...obstaclesToArriving(facts, { node, storages, storage }),
      ...findings.flatMap((each) => each.obstacles),
    ];
    return { node, obstacles, shortages, doubts: findings.flatMap((each) => each.doubts) };
  }

  #freeMemory(node: string): number | undefined {
    return this.#booked.left(node, freeMemoryOf(this.inventory, node));
  }
}

function refusal({ guest }: MigrationFacts, verdicts: Verdict[], target: string | undefined): Failure {
  const why = ({ obstacles, shortages }: Verdict): string =>
    obstacles.length > 0
      ? obstacles.join('. Also, ')
      : `${shortages.join('; ')}; give it as target of pve_migrate to go there anyway`;
  if (target)
    return new Failure('conflict', `${label(guest)} cannot migrate to ${target}: ${verdicts.map(why).join()}.`);
  const reasons = verdicts.map((verdict) => `\n${verdict.node}: ${why(verdict)}.`).join('');
  return new Failure('conflict', `no node can take ${label(guest)}:${reasons || ' there is no other node.'}`);
}
