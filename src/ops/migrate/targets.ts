import { attempt, Failure } from '../../core/errors.ts';
import { formatSize } from '../../core/units.ts';
import { type Context, OPTIONAL_READ_MS } from '../context.ts';
import { label } from '../guest.ts';
import { checkNode, freeMemoryOf, type Inventory, isOffline } from '../inventory.ts';
import { readStorages, type Storage, storageNamed } from '../storage.ts';
import type { Cargo } from './cargo.ts';
import { type Destination, obstaclesToArriving, obstaclesToLeaving, spaceNeeded } from './obstacles.ts';

export interface TargetWishes {
  /** Obeyed even if it is short of room. */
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
  /** What it may run out of. Figures can mislead (caches, thin disks), so these are not obstacles. */
  shortages: string[];
}

const memoryNeeded = ({ guest, mode }: Cargo): number => (mode === 'offline' ? 0 : (guest.maxmem ?? 0));

/** Chooses targets for the guests of one plan, counting what the earlier ones will take. */
export class Targets {
  readonly #storages = new Map<string, Promise<Storage[]>>();
  /** Bytes by node (memory) and by `node/storage`. */
  #booked = new Map<string, number>();

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
  ) {}

  storagesOn(node: string, withinMs?: number): Promise<Storage[]> {
    const storages = this.#storages.get(node) ?? readStorages(this.context, node, withinMs);
    this.#storages.set(node, storages);
    return storages;
  }

  /** The target, or else the node with the most free memory that has room. Throws with every obstacle. */
  async choose(cargo: Cargo, wishes: TargetWishes): Promise<string> {
    const { target, among, storage } = wishes;
    const { guest } = cargo;
    const stuck = obstaclesToLeaving(cargo);
    if (stuck.length > 0) throw new Failure('conflict', `${label(guest)} cannot migrate: ${stuck.join('. Also, ')}.`);
    const nodes = target ? [target] : (among ?? this.inventory.nodes.map(({ node }) => node));
    const surveyed = await Promise.all(
      nodes
        .filter((node) => node !== guest.node)
        .map(async (node) => ({ node, storages: await attempt(this.#survey(node, target !== undefined)) })),
    );
    // From here on nothing waits, so that guests planned side by side see each other's bookings.
    const verdicts = surveyed.map(({ node, storages }): Verdict => {
      const objections = wishes.objections?.(node) ?? [];
      if (objections.length > 0) return { node, obstacles: objections, shortages: [] };
      if (!(storages instanceof Failure)) return this.#judge(cargo, { node, storages, storage });
      if (target) throw storages;
      return { node, obstacles: [storages.message.replace(/\.$/, '')], shortages: [] };
    });
    const rank = ({ node }: Verdict): number => wishes.rank?.(node) ?? 0;
    const [best] = verdicts
      .filter(({ obstacles, shortages }) => obstacles.length === 0 && (target || shortages.length === 0))
      .sort((a, b) => rank(b) - rank(a) || (this.#freeMemory(b.node) ?? 0) - (this.#freeMemory(a.node) ?? 0));
    if (!best) throw refusal(cargo, verdicts, target);
    for (const shortage of best.shortages) this.context.warn(`${label(guest)} may not fit: ${shortage}.`);
    if (!target && this.#freeMemory(best.node) === undefined)
      this.context.warn(`${best.node} was chosen without knowing its free memory, which needs Sys.Audit.`);
    this.#book(best.node, memoryNeeded(cargo));
    for (const [name, bytes] of spaceNeeded(cargo, { storage })) this.#book(`${best.node}/${name}`, bytes);
    return best.node;
  }

  /** Gives a function that returns to the bookings of this moment. */
  checkpoint(): () => void {
    const booked = new Map(this.#booked);
    return () => {
      this.#booked = new Map(booked);
    };
  }

  async #survey(node: string, isWanted: boolean): Promise<Storage[]> {
    checkNode(this.inventory, node);
    if (isOffline(this.inventory, node)) throw new Failure('unreachable', `the node ${node} is offline.`);
    return this.storagesOn(node, isWanted ? undefined : OPTIONAL_READ_MS);
  }

  #judge(cargo: Cargo, { node, storages: listed, storage }: Destination): Verdict {
    const storages = listed.map((row) => ({ ...row, avail: this.#left(`${node}/${row.storage}`, row.avail) }));
    const short = (what: string, needed: number, free = Infinity): string[] =>
      needed > free ? [`it needs ${formatSize(needed)} of ${what}, and ${node} has ${formatSize(free)} free`] : [];
    const shortages = [
      ...short('memory', memoryNeeded(cargo), this.#freeMemory(node)),
      ...[...spaceNeeded(cargo, { storage })].flatMap(([name, bytes]) =>
        short(name, bytes, storageNamed(storages, name)?.avail),
      ),
    ];
    return { node, obstacles: obstaclesToArriving(cargo, { node, storages, storage }), shortages };
  }

  #freeMemory(node: string): number | undefined {
    return this.#left(node, freeMemoryOf(this.inventory, node));
  }

  #left(key: string, free: number | undefined): number | undefined {
    return free === undefined ? undefined : Math.max(0, free - (this.#booked.get(key) ?? 0));
  }

  #book(key: string, bytes: number): void {
    this.#booked.set(key, (this.#booked.get(key) ?? 0) + bytes);
  }
}

function refusal({ guest }: Cargo, verdicts: Verdict[], target: string | undefined): Failure {
  const why = ({ obstacles, shortages }: Verdict): string =>
    obstacles.length > 0
      ? obstacles.join('. Also, ')
      : `${shortages.join('; ')}; give it as target of pve_migrate to go there anyway`;
  if (target)
    return new Failure('conflict', `${label(guest)} cannot migrate to ${target}: ${verdicts.map(why).join()}.`);
  const reasons = verdicts.map((verdict) => `\n${verdict.node}: ${why(verdict)}.`).join('');
  return new Failure('conflict', `no node can take ${label(guest)}:${reasons || ' there is no other node.'}`);
}
