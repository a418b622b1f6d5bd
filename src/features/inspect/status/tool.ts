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
    'Summarise the cluster now: version, quorum, node load, guest counts, storage, HA, Ceph and what this server may change. Call it first. To list guests use pve_list; to find faults, pve_diagnose. `node` narrows guests and storage to that node, and adds its kernel, CPU model and swap. Figures may be 10 s old. Those of an offline node, or that lack a privilege, are left out with a warning.',
  returns: "`server` is this server's policy: its allowed effects and its scope.",
  privileges: PRIVILEGES,
  parameters: { node: identifier('Node name. Default: the whole cluster.') },
  read: async ({ node }, call) => ({ fields: await read(call, node) }),
  everywhere: {
    without: 'The cluster to read. Default: all of them.',
    view: allView,
    read: async ({ node }, calls) => ({
      clusters: [
        ...(await eachCluster(calls, async (call) => read(call, (await respellNames(call, { node })).node))).values(),
      ],
    }),
  },
  view,
});
