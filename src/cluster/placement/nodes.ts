import { attempt, Failure } from '../../core/errors.ts';
import type { Context } from '../context.ts';
import { checkNode, freeMemoryOf, type Inventory, isOffline } from '../inventory.ts';
import { uncheckedBy } from '../unchecked.ts';
import { readMaintenance } from './maintenance.ts';

/** The wanted node, or else all that are not offline, the one with the most free memory first. */
export function onlineNodes(inventory: Inventory, wanted?: string): string[] {
  if (wanted) checkNode(inventory, wanted);
  if (wanted && isOffline(inventory, wanted))
    throw new Failure('unreachable', `the node ${wanted} is offline. Choose another, or omit node.`);
  const free = (node: string): number => freeMemoryOf(inventory, node) ?? 0;
  return inventory.nodes
    .map(({ node }) => node)
    .filter((node) => node === (wanted ?? node) && !isOffline(inventory, node))
    .sort((a, b) => free(b) - free(a));
}

/** Scores a node for a tool. Higher is better. */
export type Preference = (node: string) => number | boolean;

/** Which nodes may take a guest, and which are best. Every tool that chooses a node for a guest asks this. */
export class NodeRanking {
  private constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
    private readonly inMaintenance: readonly string[],
    /** Why it is unknown which nodes are in HA maintenance mode. */
    private readonly gap?: Failure,
  ) {}

  /** `reopened` are nodes whose maintenance mode will have ended by the time of the move. */
  static async read(context: Context, inventory: Inventory, reopened: readonly string[] = []): Promise<NodeRanking> {
    const nodes = inventory.nodes.length < 2 ? [] : await attempt(readMaintenance(context));
    return nodes instanceof Failure
      ? new NodeRanking(context, inventory, [], nodes)
      : new NodeRanking(
          context,
          inventory,
          nodes.filter((node) => !reopened.includes(node)),
        );
  }

  isInMaintenance(node: string): boolean {
    return this.inMaintenance.includes(node);
  }

  /**
   * The nodes, best first: by whether they should take guests at all, then by each preference in turn, then by free
   * memory. None is left out, so that the caller can say why even the best will not do.
   */
  sort(
    nodes: readonly string[],
    preferences: readonly Preference[] = [],
    freeMemory = (node: string): number | undefined => freeMemoryOf(this.inventory, node),
  ): string[] {
    const { drains } = this.context.api;
    const toBeDrained = drains.nodes();
    const criteria: Preference[] = [
      (node) => !toBeDrained.includes(node) || !drains.objection(node),
      (node) => !this.inventory.silent.has(node),
      (node) => !this.isInMaintenance(node),
      (node) => !toBeDrained.includes(node),
      ...preferences,
      (node) => freeMemory(node) ?? 0,
    ];
    const compare = (a: string, b: string): number =>
      criteria.reduce((order, score) => order || Number(score(b)) - Number(score(a)), 0);
    return nodes.toSorted(compare);
  }

  /** Warns if the named node is in maintenance mode, or if we chose one without knowing that. */
  warnOfMaintenance(node: string, { isNamed }: { isNamed: boolean }): void {
    if (this.gap && !isNamed)
      this.context.warn(
        `nodes are chosen without knowing which are in HA maintenance mode: ${this.gap.message}`,
        uncheckedBy(this.gap, 'which nodes are in HA maintenance mode'),
      );
    if (this.isInMaintenance(node))
      this.context.warn(`${node} is in HA maintenance mode, so it may be about to go down.`);
  }
}
