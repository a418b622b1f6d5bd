import type { Context } from '../../../cluster/context.ts';
import type { Inventory } from '../../../cluster/inventory.ts';
import { NewGuestNodes, type NodeRequest } from '../../../cluster/placement/new-guests.ts';
import { onlineNodes } from '../../../cluster/placement/nodes.ts';
import { readStorages } from '../../../cluster/storage/storage.ts';
import type { Failure } from '../../../core/errors.ts';
import type { Storage } from '../../../pve/api/node-storage.ts';
import type { Draft, GuestOrder, Origin } from './origin.ts';

/** Spreads the guests of one plan over the nodes. */
export class NodeChooser {
  /** Nodes that turned out unable to take these guests. */
  readonly refusals = new Map<string, Failure>();
  readonly #placed: Draft[] = [];
  readonly #nodes: NewGuestNodes;
  readonly #storages = new Map<string, Storage[]>();

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
    private readonly origin: Origin,
    /** The node of each guest that an earlier, identical call has made. */
    private readonly occupied: readonly string[],
  ) {
    this.#nodes = new NewGuestNodes(context, inventory);
  }

  /** Drafts a guest on the wanted node, or else on one with room that has the fewest of these guests. */
  async place(order: Pick<GuestOrder, 'name' | 'ip'>, wanted: string | undefined): Promise<Draft> {
    const { origin } = this;
    const shown = this.context.choices?.[`node of ${order.name}`];
    const taken = [...this.occupied, ...this.#placed.map(({ guest }) => guest.node)];
    const crowd = (node: string): number => taken.filter((each) => each === node).length;
    const acceptId = (vmid: number): boolean => !this.#placed.some(({ guest }) => guest.vmid === vmid);
    const request: NodeRequest = {
      name: order.name,
      type: origin.type,
      nodes: onlineNodes(this.inventory, wanted).filter((node) => !this.refusals.has(node)),
      isNamed: wanted !== undefined,
      starts: true,
      preferences: [(node) => node === shown, (node) => -crowd(node), (node) => node === origin.home],
      onRefusal: (node, refusal) => this.refusals.set(node, refusal),
    };
    const draft = await this.#nodes.choose(request, async (node, context) => {
      const plan = await origin.draft(context, { ...order, node, acceptId });
      const storages = this.#storages.get(node) ?? (await readStorages(context, node));
      this.#storages.set(node, storages);
      return { plan, config: plan.config, space: plan.space, storages };
    });
    this.#placed.push(draft);
    return draft;
  }
}
