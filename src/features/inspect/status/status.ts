import * as z from 'zod';
import { type Context, OPTIONAL_READ_MS } from '../../../cluster/context.ts';
import { askNodes, orWarn, warnOfHiddenGuests } from '../../../cluster/gaps.ts';
import { describeStrays } from '../../../cluster/guests/stray.ts';
import { cephHealth, readCeph } from '../../../cluster/health/ceph.ts';
import { haHealth, readHa } from '../../../cluster/health/ha.ts';
import { readMembership } from '../../../cluster/health/quorum.ts';
import { watchingNodes } from '../../../cluster/node-watch.ts';
import { type NodeRow, nodeRow, nodeRows, staleWarning } from '../../../cluster/survey/nodes.ts';
import { openScope, type Scope } from '../../../cluster/survey/scope.ts';
import { readStorageRows, storageRow } from '../../../cluster/survey/storages.ts';
import { HiddenParts } from '../../../cluster/unchecked.ts';
import { joinFirst, tally } from '../../../core/text.ts';
import { percent } from '../../../core/units.ts';
import { getUpdates } from '../../../pve/api/apt.ts';
import { getVersion } from '../../../pve/api/cluster.ts';
import { getNodeStatus } from '../../../pve/api/nodes.ts';

const nodeStatus = nodeRow.extend({
  version: z.string().optional(),
  updates: z.int().optional(),
  kernel: z.string().optional(),
  cpu_model: z.string().optional(),
  load: z.array(z.number()).optional(),
  iowait: z.number().optional(),
  swap: z.number().optional(),
  maxswap: z.number().optional(),
});

/** A field that could not be read is absent, with a warning or an entry in `hidden_from_login`. */
export const clusterStatus = z.object({
  cluster: z.string().optional(),
  version: z.string().optional(),
  quorate: z.boolean().optional(),
  nodes: z.array(nodeStatus),
  /** The number of guests in each state. Templates are counted separately. */
  guests: z.record(z.string(), z.int()),
  storages: z.array(storageRow).optional(),
  ha: haHealth.optional(),
  ceph: cephHealth.optional(),
  hidden_from_login: z.array(z.string()).optional(),
  server: z.object({
    login: z.string(),
    effects: z.array(z.string()),
    paused: z.boolean().optional(),
    scope: z.string().optional(),
    protect: z.string().optional(),
    confirm: z.string().optional(),
    tools: z.array(z.string()).optional(),
  }),
});

export type ClusterStatus = z.infer<typeof clusterStatus>;

async function readNodeDetails({ api }: Context, node: string): Promise<Partial<z.infer<typeof nodeStatus>>> {
  const { loadavg, wait, swap, cpuinfo, kversion } = await getNodeStatus(api, node);
  return {
    kernel: kversion?.split(' ')[1],
    cpu_model: cpuinfo?.model,
    load: loadavg,
    iowait: percent(wait),
    swap: swap?.used,
    maxswap: swap?.total,
  };
}

async function readNodes(context: Context, scope: Scope, hidden: HiddenParts): Promise<ClusterStatus['nodes']> {
  const versions = await askNodes(context, scope, 'version, load and updates', (node) => getVersion(context.api, node));
  const answering = {
    ...scope,
    inventory: { ...scope.inventory, nodes: scope.inventory.nodes.filter(({ node }) => versions.has(node)) },
  };
  const [updates, details] = await Promise.all([
    askNodes(context, answering, 'updates', (node) => hidden.unless('updates', getUpdates(context.api, node))),
    scope.node
      ? askNodes(context, answering, 'kernel, load and swap', (node) =>
          hidden.unless('kernel and swap', readNodeDetails(context, node)),
        )
      : undefined,
  ]);
  // The cluster goes on listing a hung node as online, with its last figures.
  const unanswering = ({ node, state }: NodeRow): NodeRow => ({ node, state: state === 'offline' ? state : 'unknown' });
  return nodeRows(hidden.within(context), scope).map((row) => {
    const answer = versions.get(row.node);
    if (!answer && row.state === 'online') context.warn(staleWarning(row.node));
    return answer
      ? { ...row, version: answer.version, updates: updates.get(row.node)?.length, ...details?.get(row.node) }
      : unanswering(row);
  });
}

function describeServer({ api }: Context): ClusterStatus['server'] {
  const { policy, effects, paused } = api.allowance();
  return {
    login: api.login,
    effects: paused ? ['read'] : [...effects],
    paused: paused || undefined,
    scope: policy.scope?.text,
    protect: policy.protect?.text,
    confirm: policy.allowWrites ? policy.confirm : undefined,
    tools: policy.tools.length > 0 ? policy.tools.flatMap(({ patterns }) => patterns) : undefined,
  };
}

export async function readStatus(caller: Context, node?: string): Promise<ClusterStatus> {
  const context = watchingNodes(caller);
  const scope = await openScope(context, { node });
  const hidden = new HiddenParts();
  const [release, quorum, nodes, storages, ha, ceph] = await Promise.all([
    orWarn(context, 'version', getVersion(context.api, undefined, OPTIONAL_READ_MS)),
    orWarn(context, 'quorum', hidden.unless('quorum', readMembership(context, OPTIONAL_READ_MS))),
    readNodes(context, scope, hidden),
    orWarn(context, 'storage', readStorageRows(context, scope)),
    orWarn(context, 'HA', hidden.unless('HA', readHa(context))),
    orWarn(context, 'Ceph', hidden.unless('Ceph', readCeph(context))),
    warnOfHiddenGuests(context),
  ]);
  if (quorum?.quorate === false)
    context.warn('the node that answers has no quorum: nothing can change there until it sees most nodes again.');
  for (const stray of describeStrays(scope.inventory, scope.guests)) context.warn(stray);
  const releases = new Set(nodes.flatMap((row) => row.version?.split('.')[0] ?? []));
  if (releases.size > 1) context.warn(`the nodes run different major versions: ${joinFirst([...releases])}.`);
  const answering = new Set(nodes.filter((row) => row.version).map((row) => row.node));
  return {
    cluster: quorum?.cluster,
    quorate: quorum?.quorate,
    version: node ? nodes[0]?.version : release?.version,
    nodes,
    guests: tally(
      scope.guests.map((guest) => (guest.template ? 'template' : answering.has(guest.node) ? guest.state : 'unknown')),
    ),
    storages,
    ha,
    ceph,
    hidden_from_login: hidden.list(),
    server: describeServer(context),
  };
}
