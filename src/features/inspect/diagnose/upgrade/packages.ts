import type { Context } from '../../../../cluster/context.ts';
import { askNodes, warnOfGaps } from '../../../../cluster/gaps.ts';
import { type NodePackages, readNodePackages } from '../../../../cluster/packages/node-packages.ts';
import { Failure } from '../../../../core/errors.ts';
import { joinFirst } from '../../../../core/text.ts';
import { getVersion } from '../../../../pve/api/cluster.ts';
import { sharedRead, type Target } from '../checks/check.ts';

export const readPackages = sharedRead((context, { live }) =>
  askNodes(context, live, 'packages', (node) => readNodePackages(context, node)),
);

/** The version of Proxmox VE on every node that answers, also on those that were not asked about. */
export const readReleases = sharedRead((context, { live: { inventory } }) =>
  askNodes(context, { inventory }, 'version', async (node) => (await getVersion(context.api, node)).version),
);

/** One part of each node's packages. A node on which it could not be read gets a warning, and is left out. */
export async function readPart<T>(
  context: Context,
  target: Target,
  what: string,
  pick: (packages: NodePackages) => T | Failure,
): Promise<Map<string, T>> {
  const [known, gaps] = [new Map<string, T>(), new Map<string, Failure>()];
  for (const [node, packages] of await readPackages(context, target)) {
    const part = pick(packages);
    if (part instanceof Failure) gaps.set(node, part);
    else known.set(node, part);
  }
  warnOfGaps(context, gaps, (nodes) => `${what} unknown on ${joinFirst(nodes)}`);
  return known;
}
