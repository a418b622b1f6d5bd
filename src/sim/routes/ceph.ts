import { flag, oneOf, required, text } from '../api/params.ts';
import { type Call, onCluster, type Route, route } from '../api/route.ts';
import { fail } from '../common/errors.ts';
import { flagsOf, setFlag } from '../model/ceph.ts';
import type { Cluster } from '../model/cluster.ts';
import type { SimNode } from '../model/node.ts';
import type { CephPool, SimStorage } from '../model/storage.ts';

const FLAGS = 'nobackfill nodeep-scrub nodown noin noout norebalance norecover noscrub notieragent noup pause';
const flagName = required(oneOf(...FLAGS.split(' ')));

const DEFAULT_POOL: CephPool = { size: 3, minSize: 2, failureDomain: 'host' };

/** Returns a storage on Ceph, unless the node that answers has no Ceph. */
export function checkCephInstalled({ cluster, node }: Pick<Call, 'cluster' | 'node'>): SimStorage {
  const storage = [...cluster.storages.values()].find(({ type }) => type === 'rbd');
  return storage && cluster.node(node).hasCeph ? storage : fail('binary not installed: /usr/bin/ceph-mon');
}

function poolsOf(cluster: Cluster): (CephPool & { name: string })[] {
  const pools = [...cluster.storages.values()].filter(({ type }) => type === 'rbd');
  return pools.map(({ id, cephPool }) => ({ name: id, ...DEFAULT_POOL, ...cephPool }));
}

function nodesOf(cluster: Cluster): SimNode[] {
  return [...cluster.nodes.values()].filter(({ hasCeph }) => hasCeph);
}

function listing(part: string, handle: (cluster: Cluster) => unknown): Route {
  return route({
    method: 'GET',
    path: `/nodes/{node}/ceph/${part}`,
    permission: onCluster('Sys.Audit', 'Datastore.Audit'),
    handle(call) {
      checkCephInstalled(call);
      return handle(call.cluster);
    },
  });
}

function osdTree(cluster: Cluster): object {
  const hosts = nodesOf(cluster).map(({ name, id, online, cephOsds }) => ({
    id: -1 - id,
    name,
    type: 'host',
    leaf: 0,
    children: cephOsds.map((osd) => ({
      id: String(osd),
      name: `osd.${osd}`,
      type: 'osd',
      host: name,
      status: online ? 'up' : 'down',
      in: 1,
      leaf: 1,
    })),
  }));
  const flags = [...flagsOf(cluster), 'sortbitwise,recovery_deletes,purged_snapdirs,pglog_hardlimit'].join();
  return { root: { leaf: 0, children: [{ id: -1, name: 'default', type: 'root', leaf: 0, children: hosts }] }, flags };
}

function crushMap(cluster: Cluster): string {
  const rules = poolsOf(cluster).map(
    ({ name, failureDomain }, id) =>
      `rule ${name}_rule {\n\tid ${id}\n\ttype replicated\n\tstep take default\n\tstep ${failureDomain === 'osd' ? 'choose' : 'chooseleaf'} firstn 0 type ${failureDomain}\n\tstep emit\n}\n`,
  );
  return `# begin crush map\n\n# rules\n${rules.join('')}\n# end crush map\n`;
}

/** Ceph shares the network of the nodes' own addresses. */
function configFile(cluster: Cluster): string {
  const monitors = nodesOf(cluster).flatMap(({ cephMonitor, ip }) => (cephMonitor ? ip : []));
  const network = `${nodesOf(cluster)[0]?.ip}/24`;
  return `[global]\n\tcluster_network = ${network}\n\tmon_host = ${monitors.join(' ')}\n\tpublic_network = ${network}\n`;
}

/** Whether a daemon can be stopped safely. Ceph checks one daemon at a time. */
function isOkToStop({
  cluster,
  node,
  params: { service, id, action },
}: Call<{ service: string; id: string; action: string }>): object {
  checkCephInstalled({ cluster, node });
  const nodes = nodesOf(cluster);
  if (service === 'mon') {
    const monitors = nodes.filter(({ cephMonitor }) => cephMonitor);
    const left = monitors.filter(({ name, online }) => online && name !== id);
    return left.length > monitors.length / 2
      ? { safe: true }
      : { safe: false, status: 'not enough monitors would be available' };
  }
  if (action === 'destroy') return { safe: false, status: `${service}.${id} is still in use` };
  const starves = ({ size, minSize, failureDomain }: CephPool): boolean => {
    const places = nodes.flatMap(({ online, cephOsds }) =>
      (failureDomain === 'osd' ? cephOsds : cephOsds.slice(0, 1)).map(() => online),
    );
    return Math.min(size, places.length) - places.filter((online) => !online).length - 1 < minSize;
  };
  return service === 'osd' && poolsOf(cluster).some(starves)
    ? { safe: false, status: 'unsafe to stop osd(s) at this time (128 PGs are or would become offline)' }
    : { safe: true };
}

export const cephRoutes: Route[] = [
  listing('osd', osdTree),
  listing('mon', (cluster) =>
    nodesOf(cluster)
      .filter(({ cephMonitor }) => cephMonitor)
      .map(({ name, online }, rank) => ({ name, host: name, rank, ...(online && { quorum: 1, state: 'running' }) })),
  ),
  listing('mds', (cluster) => nodesOf(cluster).flatMap(() => [])),
  listing('pool', (cluster) =>
    poolsOf(cluster).map(({ name, size, minSize }, id) => ({
      pool: id + 1,
      pool_name: name,
      type: 'replicated',
      size,
      min_size: minSize,
      pg_num: 128,
      crush_rule: id,
      crush_rule_name: `${name}_rule`,
    })),
  ),
  listing('crush', crushMap),
  listing('cfg/raw', configFile),
  // These two are not forwarded, so the node that takes the request must have Ceph.
  route({
    method: 'GET',
    path: '/cluster/ceph/flags/{flag}',
    params: { flag: flagName },
    permission: onCluster('Sys.Audit'),
    handle(call) {
      checkCephInstalled(call);
      return Number(flagsOf(call.cluster).includes(call.params.flag));
    },
  }),
  route({
    method: 'PUT',
    path: '/cluster/ceph/flags/{flag}',
    params: { flag: flagName, value: required(flag()) },
    permission: onCluster('Sys.Modify'),
    handle(call) {
      checkCephInstalled(call);
      setFlag(call.cluster, call.params.flag, call.params.value);
    },
  }),
  route({
    method: 'GET',
    path: '/nodes/{node}/ceph/cmd-safety',
    params: {
      service: required(oneOf('osd', 'mon', 'mds')),
      id: required(text()),
      action: required(oneOf('stop', 'destroy')),
    },
    permission: onCluster('Sys.Audit'),
    handle: isOkToStop,
  }),
];
