import type { Context } from '../../../cluster/context.ts';
import { freeMemoryOf, type Inventory } from '../../../cluster/inventory.ts';
import { Bookings } from '../../../cluster/placement/bookings.ts';
import { NodeRanking, onlineNodes } from '../../../cluster/placement/nodes.ts';
import { cannotOvercommit } from '../../../cluster/storage/choice.ts';
import { readStorages, storageNamed } from '../../../cluster/storage/storage.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { formatSize } from '../../../core/units.ts';
import type { Storage } from '../../../pve/api/node-storage.ts';
import { AUDIT } from '../../../pve/privileges.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import type { Draft, GuestOrder, Origin } from './origin.ts';

interface Need {
  /** Names the resource: a node's memory, or a storage. */
  supply: string;
  bytes: number;
  free?: number;
  /** Whether a shortage rules the node out. Thin disks take only what is written, so they may still fit. */
  isFirm: boolean;
}

interface Option {
  draft: Draft;
  warnings: string[];
  needs: Need[];
}

function memoryOf({ config }: Draft): number {
  return 2 ** 20 * Number(parseProperties(String(config.memory ?? 512), 'current').get('current'));
}

/** Places the guests of one plan, counting what the earlier ones will take. */
export class NodeChooser {
  /** Nodes that turned out unable to take these guests. */
  readonly refusals = new Map<string, Failure>();
  readonly #placed: Draft[] = [];
  readonly #booked = new Bookings();
  readonly #storages = new Map<string, Storage[]>();

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
    private readonly origin: Origin,
    /** The node of each guest that an earlier, identical call has made. */
    private readonly occupied: readonly string[],
  ) {}

  /** Drafts a guest on the wanted node, or else on one with room that has the fewest of these guests. */
  async place(order: Pick<GuestOrder, 'name' | 'ip'>, wanted: string | undefined): Promise<Draft> {
    const options: Option[] = [];
    const refusedBefore = this.refusals.size;
    const mayFit = (option: Option): boolean => !this.#shortages(option).some(({ isFirm }) => isFirm);
    const ranking = await NodeRanking.read(this.context, this.inventory, wanted);
    for (const node of this.#ranked(ranking, wanted, this.context.choices?.[`node of ${order.name}`])) {
      if (ranking.isLastResort(node) && options.some(mayFit)) break;
      const option = await attempt(this.#consider({ ...order, node }));
      if (option instanceof Failure) this.refusals.set(node, option);
      else if (this.#shortages(option).length === 0) return this.#take(option, ranking);
      else options.push(option);
    }
    const [nearest] = options;
    if (!nearest) throw mostSpecific([...this.refusals.values()].slice(refusedBefore));
    const fallback = wanted ? nearest : options.find(mayFit);
    const lack = (option: Option): string =>
      this.#shortages(option)
        .map(
          (need) =>
            `it needs ${formatSize(need.bytes)} of ${need.supply}, which has ${formatSize(this.#left(need))} left`,
        )
        .join('; ');
    if (!fallback)
      throw new Failure(
        'conflict',
        `no node has room for ${order.name}: ${options.map(lack).join('; ')}. Ask for less, or give node to go there anyway.`,
      );
    this.context.warn(`${order.name} may not fit: ${lack(fallback)}.`);
    return this.#take(fallback, ranking);
  }

  #ranked(ranking: NodeRanking, wanted: string | undefined, shown: string | undefined): string[] {
    const { inventory, origin } = this;
    const taken = [...this.occupied, ...this.#placed.map(({ guest }) => guest.node)];
    const crowd = (node: string): number => taken.filter((each) => each === node).length;
    return ranking.sort(
      onlineNodes(inventory, wanted).filter((node) => !this.refusals.has(node)),
      [(node) => node === shown, (node) => -crowd(node), (node) => node === origin.home],
    );
  }

  async #consider(order: Omit<GuestOrder, 'acceptId'>): Promise<Option> {
    const { context, inventory } = this;
    const { node } = order;
    // Only the warnings of the option that is taken concern the caller.
    const warnings: string[] = [];
    const acceptId = (vmid: number): boolean => !this.#placed.some(({ guest }) => guest.vmid === vmid);
    const draft = await this.origin.draft({ ...context, warn: (text) => warnings.push(text) }, { ...order, acceptId });
    const storages = this.#storages.get(node) ?? (await readStorages(context, node));
    this.#storages.set(node, storages);
    const memory = {
      supply: `the memory of ${node}`,
      bytes: memoryOf(draft),
      free: freeMemoryOf(inventory, node),
      isFirm: true,
    };
    if (memory.free === undefined)
      warnings.push(`free memory was not checked, which needs ${AUDIT.node} on the nodes.`);
    const disks = [...draft.space].map(([name, bytes]) => {
      const storage = storageNamed(storages, name);
      return {
        supply: storage?.shared ? name : `${name} on ${node}`,
        bytes,
        free: storage?.avail,
        isFirm: cannotOvercommit(storage),
      };
    });
    return { draft, warnings, needs: [memory, ...disks] };
  }

  #left({ supply, free }: Need): number {
    return this.#booked.left(supply, free) ?? Infinity;
  }

  #shortages({ needs }: Option): Need[] {
    return needs.filter((need) => need.bytes > this.#left(need) || need.free === 0);
  }

  #take({ draft, warnings, needs }: Option, ranking: NodeRanking): Draft {
    ranking.warnOfMaintenance(draft.guest.node);
    for (const warning of warnings) this.context.warn(warning);
    for (const { supply, bytes } of needs) this.#booked.add(supply, bytes);
    this.#placed.push(draft);
    return draft;
  }
}

/** Prefers any other refusal to `not_found`, which only means that a node lacks the image. */
function mostSpecific(refusals: readonly Failure[]): Failure {
  return (
    refusals.find(({ code }) => code !== 'not_found') ?? refusals[0] ?? new Failure('unreachable', 'no node is online.')
  );
}
