import { respellNames } from '../../../cluster/names.ts';
import { type Call, defineReading } from '../../../toolkit/definition.ts';
import { eachCluster } from '../../../toolkit/each-cluster.ts';
import { identifier } from '../../../toolkit/parameters.ts';
import { PRIVILEGES } from './privileges.ts';
import { type ClusterStatus, readStatus } from './status.ts';
import { allView, view } from './view.ts';

/** With several clusters, each is shown under its configured name. */
async function read(call: Call, node?: string): Promise<ClusterStatus> {
  return { ...(await readStatus(call, node)), ...(call.cluster && { cluster: call.cluster }) };
}

export const statusTool = defineReading({
  name: 'pve_status',
  title: 'Show cluster or node status',
  description:
    'Start here: version, quorum, node load, storage, HA, Ceph, updates and what this server may do. For guests use pve_list.',
  privileges: PRIVILEGES,
  parameters: { node: identifier('One node in depth') },
  read: async ({ node }, call) => ({ fields: await read(call, node) }),
  everywhere: {
    without: 'Default all',
    view: allView,
    read: async ({ node }, calls) => ({
      clusters: [
        ...(await eachCluster(calls, async (call) => read(call, (await respellNames(call, { node })).node))).values(),
      ],
    }),
  },
  view,
});
