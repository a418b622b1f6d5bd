import {
  BALANCED,
  GOAL,
  isWorthwhile,
  LEAST_GAIN,
  type Load,
  type NodeLoad,
  percentOf,
  spreadOf,
  totalOf,
  worstOf,
} from './load.ts';

/** A guest, or several that HA keeps together. */
export interface Movable {
  vmid: number;
  /** How many guests move with it, itself included. */
  guests: number;
  from: string;
  load: Load;
  /** The memory that must be free on its target, that it then takes there, and that it leaves free on its node. */
  needs: number;
  takes: number;
  frees: number;
  /** Each node that it may go to, with what that move costs. The cheapest kind of move costs 1. */
  costs: Map<string, number>;
  /** The guests that it may not join, each with its present node. */
  rivals: ReadonlyMap<number, string>;
}

export interface Move<M extends Movable = Movable> {
  movable: M;
  to: string;
}

export type Site = NodeLoad & { free: number };

/** A plan with fewer moves wins over one that ends at most this many points better. */
const SLACK = 2;
/** Bounds the work of one search, as the number of nodes looked at over all the moves that it tries. */
const EFFORT = 10_000_000;
const WIDEST = 100;
/** Up to this many placements of the guests, all are tried. */
const MOST_PLACEMENTS = 20_000;
/** Of plans with as many moves, a cheaper one wins if it ends at most this many points worse. */
const SLACK_FOR_COST = 3;
/** The search gives up after this many further moves that improve nothing. */
const PATIENCE = 2;

/** A move, by the indexes of its nodes and in their percentages. */
interface Option<M extends Movable> extends Move<M> {
  source: number;
  target: number;
  leaves: Load;
  arrives: Load;
  cost: number;
  /** The same for moves that are interchangeable. */
  mark: number;
}

/** A list of moves, with its outcome. */
interface Draft<M extends Movable> {
  last?: { option: Option<M>; earlier: Draft<M> };
  spread: Load;
  /** The variance of the nodes' loads. Unlike the spread, it falls when one of several full nodes is relieved. */
  variance: number;
  cost: number;
  guests: number;
  mark: number;
}

function optionsOf<M extends Movable>(sites: readonly Site[], movables: readonly M[]): Option<M>[] {
  const marks = new Map<string, number>();
  return movables.flatMap((movable) => {
    const source = sites.findIndex(({ node }) => node === movable.from);
    const home = sites[source];
    const { load, needs, takes, frees, guests, costs, rivals, vmid } = movable;
    const kind = [source, load.mem, load.cpu, needs, takes, frees, guests, rivals.size > 0 && vmid, [...costs]].join();
    if (!marks.has(kind)) marks.set(kind, marks.size + 1);
    return sites.flatMap(({ node: to, size }, target) => {
      const cost = costs.get(to);
      if (!home || cost === undefined) return [];
      // Sums of these tell sets of moves apart, whatever their order.
      const mark = Math.round(Math.sin((marks.get(kind) ?? 0) * sites.length + target) * 2 ** 40);
      const [leaves, arrives] = [percentOf(load, home.size), percentOf(load, size)];
      return { movable, to, source, target, leaves, arrives, cost, mark };
    });
  });
}

function movesOf<M extends Movable>({ last }: Draft<M>): Option<M>[] {
  return last ? [...movesOf(last.earlier), last.option] : [];
}

/** One resource's percentages on all nodes, which can tell how a move would change them. */
class Shares {
  readonly values: number[];
  readonly #ascending: number[];
  readonly #descending: number[];
  readonly #sum: number;
  readonly #squares: number;

  constructor(values: number[]) {
    this.values = values;
    this.#ascending = [...values.keys()].sort((a, b) => this.#at(a) - this.#at(b));
    this.#descending = this.#ascending.toReversed();
    this.#sum = values.reduce((sum, value) => sum + value, 0);
    this.#squares = values.reduce((sum, value) => sum + value ** 2, 0);
  }

  spreadAfter(source: number, leaves: number, target: number, arrives: number): number {
    const from = this.#at(source) - leaves;
    const to = this.#at(target) + arrives;
    const isOther = (index: number): boolean => index !== source && index !== target;
    const highest = this.values[this.#descending.find(isOther) ?? -1] ?? to;
    const lowest = this.values[this.#ascending.find(isOther) ?? -1] ?? to;
    return Math.max(from, to, highest) - Math.min(from, to, lowest);
  }

  varianceAfter(source: number, leaves: number, target: number, arrives: number): number {
    const { length } = this.values;
    const change = leaves * (leaves - 2 * this.#at(source)) + arrives * (arrives + 2 * this.#at(target));
    return (this.#squares + change) / length - ((this.#sum - leaves + arrives) / length) ** 2;
  }

  #at(index: number): number {
    return this.values[index] ?? 0;
  }
}

/** The cluster after a draft's moves, which are made one after another. */
class Layout<M extends Movable> {
  readonly #mem: Shares;
  readonly #cpu: Shares;
  readonly #free: number[];
  readonly #moved: Map<number, string>;

  constructor(
    sites: readonly Site[],
    private readonly draft: Draft<M>,
  ) {
    const moves = movesOf(draft);
    const nodes = sites.map(({ used, size, free }) => ({ ...percentOf(used, size), free }));
    for (const { source, target, leaves, arrives, movable } of moves) {
      const [from, to] = [nodes[source], nodes[target]];
      if (!from || !to) continue;
      nodes[source] = { mem: from.mem - leaves.mem, cpu: from.cpu - leaves.cpu, free: from.free + movable.frees };
      nodes[target] = { mem: to.mem + arrives.mem, cpu: to.cpu + arrives.cpu, free: to.free - movable.takes };
    }
    this.#mem = new Shares(nodes.map(({ mem }) => mem));
    this.#cpu = new Shares(nodes.map(({ cpu }) => cpu));
    this.#free = nodes.map(({ free }) => free);
    this.#moved = new Map(moves.map(({ movable, to }) => [movable.vmid, to]));
  }

  get variance(): number {
    return this.#mem.varianceAfter(0, 0, 0, 0) + this.#cpu.varianceAfter(0, 0, 0, 0);
  }

  /** The draft with one more move, unless that move is impossible now. */
  with(option: Option<M>): Draft<M> | undefined {
    const { movable, source, target, leaves, arrives } = option;
    if (this.#moved.has(movable.vmid) || movable.needs > (this.#free[target] ?? 0)) return undefined;
    if ((this.#cpu.values[target] ?? 0) + arrives.cpu > 100) return undefined;
    for (const [rival, node] of movable.rivals) if ((this.#moved.get(rival) ?? node) === option.to) return undefined;
    const { draft } = this;
    return {
      last: { option, earlier: draft },
      spread: {
        mem: this.#mem.spreadAfter(source, leaves.mem, target, arrives.mem),
        cpu: this.#cpu.spreadAfter(source, leaves.cpu, target, arrives.cpu),
      },
      variance:
        this.#mem.varianceAfter(source, leaves.mem, target, arrives.mem) +
        this.#cpu.varianceAfter(source, leaves.cpu, target, arrives.cpu),
      cost: draft.cost + option.cost,
      guests: draft.guests + movable.guests,
      mark: draft.mark + option.mark,
    };
  }
}

/** Keeps the few distinct drafts with the lowest score. */
class Shortlist<M extends Movable> {
  readonly entries: { draft: Draft<M>; score: number }[] = [];

  constructor(
    private readonly length: number,
    private readonly scoreOf: (draft: Draft<M>) => number,
  ) {}

  offer(draft: Draft<M>): void {
    const { entries, length } = this;
    const score = this.scoreOf(draft);
    if (score >= (entries[length - 1]?.score ?? Infinity)) return;
    if (entries.some((entry) => entry.draft.mark === draft.mark)) return;
    entries.splice(entries.findLastIndex((entry) => entry.score <= score) + 1, 0, { draft, score });
    entries.length = Math.min(entries.length, length);
  }
}

function startOf<M extends Movable>(sites: readonly Site[]): Draft<M> {
  const draft = { spread: spreadOf(sites), variance: 0, cost: 0, guests: 0, mark: 0 };
  return { ...draft, variance: new Layout(sites, draft).variance };
}

const least = <T>(items: readonly T[], valueOf: (item: T) => number): number =>
  items.reduce((lowest, item) => Math.min(lowest, valueOf(item)), Infinity);

/** Every placement that can be reached, with ever more moves, until one meets the goal. */
function tryAll<M extends Movable>(sites: readonly Site[], movables: readonly M[]): Draft<M>[] {
  const options = optionsOf(sites, movables);
  const found = new Map([[0, startOf<M>(sites)]]);
  let enough = Infinity;
  // The loop also visits the drafts that it adds.
  for (const draft of found.values()) {
    if (draft.guests >= enough) continue;
    const layout = new Layout(sites, draft);
    for (const option of options) {
      const next = found.has(draft.mark + option.mark) ? undefined : layout.with(option);
      if (!next) continue;
      found.set(next.mark, next);
      if (worstOf(next.spread) <= GOAL) enough = Math.min(enough, next.guests);
    }
  }
  return [...found.values()];
}

/**
 * A beam search: each round adds one move to the drafts that had the least spread, the least variance, or gained most
 * for their cost. Gives the drafts of all rounds.
 */
function tryPromising<M extends Movable>(sites: readonly Site[], movables: readonly M[]): Draft<M>[] {
  const options = optionsOf(sites, movables);
  const start = startOf<M>(sites);
  const perRound = EFFORT / Math.max(1, options.length * movables.length * sites.length);
  const width = Math.max(1, Math.min(WIDEST, Math.floor(perRound)));
  const all = [start];
  let beam = [start];
  let best = { worst: worstOf(start.spread), variance: start.variance };
  for (let idle = 0; beam.length > 0 && idle <= PATIENCE && least(beam, ({ spread }) => worstOf(spread)) > GOAL; ) {
    const lists = [
      new Shortlist<M>(width, ({ spread, variance, cost }) => worstOf(spread) + (Math.sqrt(variance) + cost) / 100),
      new Shortlist<M>(width, ({ variance, cost }) => variance + cost / 1e6),
      new Shortlist<M>(width, ({ variance, cost }) => (variance - start.variance) / cost),
    ];
    for (const draft of beam) {
      const layout = new Layout(sites, draft);
      for (const option of options) {
        const next = layout.with(option);
        if (next) for (const list of lists) list.offer(next);
      }
    }
    beam = [...new Map(lists.flatMap(({ entries }) => entries.map(({ draft }) => [draft.mark, draft]))).values()];
    all.push(...beam);
    const now = { worst: least(beam, ({ spread }) => worstOf(spread)), variance: least(beam, (each) => each.variance) };
    idle = now.worst < best.worst || now.variance < best.variance ? 0 : idle + 1;
    best = { worst: Math.min(best.worst, now.worst), variance: Math.min(best.variance, now.variance) };
  }
  return all;
}

/** The drafts that end nearly as well as the best, first by their wider spread and then by both. */
function nearlyBest<M extends Movable>(drafts: readonly Draft<M>[]): Draft<M>[] {
  const worst = Math.max(GOAL, least(drafts, ({ spread }) => worstOf(spread)) + SLACK);
  const even = drafts.filter(({ spread }) => worstOf(spread) <= worst);
  const total = least(even, ({ spread }) => totalOf(spread)) + SLACK;
  return even.filter(({ spread }) => totalOf(spread) <= total);
}

function shortest<M extends Movable>(drafts: readonly Draft<M>[]): Draft<M>[] {
  const fewest = least(drafts, ({ guests }) => guests);
  return drafts.filter(({ guests }) => guests === fewest);
}

/** Whether a draft ends within a point of another, with fewer moves that cost less. */
function savesMoves<M extends Movable>(draft: Draft<M>, other: Draft<M>): boolean {
  const isClose = [worstOf, totalOf].every((measure) => measure(draft.spread) < measure(other.spread) + 1);
  return isClose && draft.guests < other.guests && draft.cost < other.cost;
}

function cheapest<M extends Movable>(drafts: readonly Draft<M>[]): Draft<M> | undefined {
  const worst = least(drafts, ({ spread }) => worstOf(spread)) + SLACK_FOR_COST;
  const even = drafts.filter(({ spread }) => worstOf(spread) <= worst);
  return even.sort((a, b) => a.cost - b.cost || a.variance - b.variance)[0];
}

/** Whether a draft takes load off one of the fullest nodes, in the resource with the wider spread. */
function relievesFullest<M extends Movable>(sites: readonly Site[], draft: Draft<M>): boolean {
  const { mem, cpu } = spreadOf(sites);
  const shares = sites.map(({ used, size }) => percentOf(used, size)[mem >= cpu ? 'mem' : 'cpu']);
  return movesOf(draft).some(({ source }) => (shares[source] ?? 0) > Math.max(...shares) - LEAST_GAIN);
}

export interface Limits {
  mostGuests?: number;
  /** There are more guests that could move, so a step towards balance is worth making even if it gains few points. */
  isSample?: boolean;
}

export interface Found<M extends Movable> {
  moves: Move<M>[];
  /** More moves than `mostGuests` would have helped. */
  isLimited: boolean;
}

/** The fewest moves that even the nodes out, and the cheapest of those, in an order in which each fits. */
export function findMoves<M extends Movable>(
  sites: readonly Site[],
  movables: readonly M[],
  { mostGuests = Infinity, isSample = false }: Limits,
): Found<M> {
  const before = spreadOf(sites);
  const placements = movables.reduce((count, { costs }) => count * (1 + costs.size), 1);
  const drafts = placements <= MOST_PLACEMENTS ? tryAll(sites, movables) : tryPromising(sites, movables);
  const isWorthIt = ({ spread }: Draft<M>): boolean => isWorthwhile(before, spread);
  const good = cheapest(shortest(nearlyBest(drafts)).filter(isWorthIt));
  // The last move may be there only to get within the slack, and gain next to nothing.
  const shorter = good ? drafts.filter((draft) => savesMoves(draft, good) && isWorthIt(draft)) : [];
  const whole = cheapest(shortest(shorter)) ?? good;
  if (whole && whole.guests <= mostGuests) return { moves: movesOf(whole), isLimited: false };
  if (!whole && !(isSample && worstOf(before) > BALANCED)) return { moves: [], isLimited: false };

  // A first step may leave the spread as it is, as when it relieves one of two full nodes.
  const { variance } = startOf(sites);
  const helps = (draft: Draft<M>): boolean =>
    whole
      ? draft.variance < variance || worstOf(draft.spread) < worstOf(before) - SLACK
      : draft.variance < 0.95 * variance && relievesFullest(sites, draft);
  const steps = nearlyBest(drafts.filter((draft) => draft.guests <= mostGuests && helps(draft)));
  const gain = variance - least(steps, (draft) => draft.variance);
  const step = cheapest(steps.filter((draft) => variance - draft.variance >= gain - Math.abs(gain) / 10));
  return { moves: step ? movesOf(step) : [], isLimited: whole !== undefined };
}

/** The spread after these moves, if each is possible in its turn. */
export function spreadAfter(sites: readonly Site[], moves: readonly Move[]): Load | undefined {
  let draft: Draft<Movable> | undefined = startOf(sites);
  for (const { movable, to } of moves) {
    const option = optionsOf(sites, [movable]).find((each) => each.to === to);
    draft = draft && option && new Layout(sites, draft).with(option);
  }
  return draft?.spread;
}
