import { oneOf, vmidParam } from '../api/params.ts';
import { type Call, onCluster, type Route, route } from '../api/route.ts';
import { toSeconds } from '../common/clock.ts';
import { rejectParams } from '../common/errors.ts';
import { CLUSTER_NAME, type Cluster } from '../model/cluster.ts';
import { isTemplate, nameOf, qmpStatus, type SimGuest } from '../model/guest.ts';
import { haState } from '../model/ha.ts';
import type { SimNode } from '../model/node.ts';
import { releaseOf } from '../model/packages.ts';
import { isActive, isEnabled, type SimStorage, usedOn } from '../model/storage.ts';
import { usageOf } from '../model/usage.ts';

/** A guest's node comes from the config store and is current. Its state comes from the last status cycle. */
export function guestRow(cluster: Cluster, guest: SimGuest, viewer = guest.node): object {
  const { vmid, kind, node } = guest;
  const row = { id: `${kind}/${vmid}`, type: kind, vmid, node, status: 'unknown' };
  const report = cluster.partition.reportFor(viewer, guest);
  if (!report) return row;
  const { cpus, ...usage } = usageOf(report, cluster.version);
  return {
    ...row,
    name: nameOf(report),
    status: qmpStatus(report),
    template: Number(isTemplate(report)),
    maxcpu: cpus,
    ...(cluster.version === 9 && { memhost: 0 }),
    ...usage,
  };
}

function guestRows({ cluster, caller, node: viewer }: Call): object[] {
  return cluster
    .guestsInOrder()
    .filter(({ vmid }) => caller.can(`/vms/${vmid}`, 'VM.Audit'))
    .map((guest) => ({
      ...guestRow(cluster, guest, viewer),
      lock: guest.config.lock,
      tags: guest.config.tags,
      pool: guest.pool && caller.can(`/pool/${guest.pool}`, 'Pool.Audit') ? guest.pool : undefined,
      // This is the manager's own state, which has no `disabled`.
      hastate: guest.ha ? haState(guest).replace('disabled', 'stopped') : undefined,
    }));
}

function nodeRow({ cluster, caller, node: viewer }: Call, node: SimNode): object {
  const { name, bootedAt, cpu, memoryTotal, memoryUsed, rootTotal, rootUsed } = node;
  const online = cluster.partition.sees(viewer, name);
  const row = { id: `node/${name}`, type: 'node', node: name, status: online ? 'online' : 'offline' };
  if (!online) return row;
  if (node.unreported) return { ...row, status: 'unknown' };
  if (!caller.can(`/nodes/${name}`, 'Sys.Audit')) return { ...row, level: '' };
  return {
    ...row,
    level: '',
    uptime: toSeconds(cluster.now() - bootedAt),
    maxcpu: node.cpus,
    cpu,
    maxmem: memoryTotal,
    mem: memoryUsed,
    maxdisk: rootTotal,
    disk: rootUsed,
  };
}

export function storageRow(cluster: Cluster, storage: SimStorage, node: string, viewer = node): object {
  const available = cluster.partition.sees(viewer, node) && isActive(storage, node);
  return {
    id: `storage/${node}/${storage.id}`,
    type: 'storage',
    storage: storage.id,
    node,
    plugintype: storage.type,
    content: storage.content.join(','),
    shared: Number(storage.shared),
    status: available ? 'available' : 'unknown',
    ...(available && { disk: usedOn(storage, node), maxdisk: storage.totalBytes }),
  };
}

function storageRows({ cluster, caller, node: viewer }: Call): object[] {
  const visible = [...cluster.storages.values()].filter(({ id }) => caller.can(`/storage/${id}`, 'Datastore.Audit'));
  return [...cluster.nodes.keys()].flatMap((node) =>
    visible.filter((storage) => isEnabled(storage, node)).map((storage) => storageRow(cluster, storage, node, viewer)),
  );
}

function zoneRows({ cluster, caller }: Call): object[] {
  if (!caller.can('/sdn/zones/localnetwork', 'SDN.Audit')) return [];
  return [...cluster.nodes.keys()].map((node) => ({
    node,
    status: 'ok',
    ...(cluster.version === 8
      ? { id: `sdn/${node}/localnetwork`, type: 'sdn', sdn: 'localnetwork' }
      : { id: `network/${node}/zone/localnetwork`, type: 'network', network: 'localnetwork', 'network-type': 'zone' }),
  }));
}

export function visiblePools({ cluster, caller }: Call): string[] {
  return [...cluster.pools].filter((pool) => caller.can(`/pool/${pool}`, 'Pool.Audit'));
}

/** The figures count every member that runs, whether or not the caller may see it. */
function poolRow({ cluster, node: viewer }: Call, pool: string): object {
  const running = [...cluster.guests.values()]
    .flatMap((guest) => (guest.pool === pool && cluster.partition.reportFor(viewer, guest)) || [])
    .map((report) => usageOf(report, cluster.version))
    .filter(({ uptime }) => uptime);
  const sum = (of: (usage: (typeof running)[number]) => number): number =>
    running.reduce((total, usage) => total + of(usage), 0);
  const row = { id: `/pool/${pool}`, type: 'pool', pool };
  if (running.length === 0) return row;
  const maxcpu = sum(({ cpus }) => cpus);
  return {
    ...row,
    uptime: Math.max(...running.map(({ uptime }) => uptime)),
    mem: sum(({ mem }) => mem),
    maxmem: sum(({ maxmem }) => maxmem),
    cpu: sum(({ cpu, cpus }) => cpu * cpus) / maxcpu,
    maxcpu,
  };
}

const resources = route({
  method: 'GET',
  path: '/cluster/resources',
  params: { type: oneOf('vm', 'storage', 'node', 'sdn') },
  permission: 'user',
  handle(call) {
    const { type } = call.params;
    const rows = {
      pool: () => visiblePools(call).map((pool) => poolRow(call, pool)),
      vm: () => guestRows(call),
      node: () =>
        [...call.cluster.nodes.values()].map((node) => ({
          ...nodeRow(call, node),
          ...(call.cluster.partition.sees(call.node, node.name) && { 'cgroup-mode': 2 }),
        })),
      storage: () => storageRows(call),
      sdn: () => zoneRows(call),
    };
    return type ? rows[type]() : Object.values(rows).flatMap((list): object[] => list());
  },
});

const nextId = route({
  method: 'GET',
  path: '/cluster/nextid',
  params: { vmid: vmidParam },
  permission: 'user',
  handle({ cluster, params: { vmid } }) {
    if (vmid && cluster.guests.has(vmid)) rejectParams({ vmid: `VM ${vmid} already exists` });
    let free = vmid ?? 100;
    while (cluster.guests.has(free)) free++;
    return String(free);
  },
});

const status = route({
  method: 'GET',
  path: '/cluster/status',
  permission: onCluster('Sys.Audit'),
  handle({ cluster: { nodes, partition, standalone }, node: viewer }) {
    const members = [...nodes.values()].map(({ name, id, ip }) => ({
      id: `node/${name}`,
      type: 'node',
      name,
      nodeid: standalone ? 0 : id,
      ip,
      level: '',
      local: Number(name === viewer),
      online: Number(partition.sees(viewer, name)),
    }));
    if (standalone) return members;
    const quorate = Number(partition.isQuorate(viewer));
    return [{ id: 'cluster', type: 'cluster', name: CLUSTER_NAME, nodes: nodes.size, quorate, version: 3 }, ...members];
  },
});

export const clusterRoutes: Route[] = [
  resources,
  nextId,
  status,
  route({
    method: 'GET',
    path: '/cluster/config/nodes',
    permission: onCluster('Sys.Audit'),
    handle: ({ cluster }) =>
      (cluster.standalone ? [] : [...cluster.nodes.values()]).map(({ name, id, ip, votes, rings }) => ({
        node: name,
        name,
        nodeid: String(id),
        quorum_votes: String(votes),
        ...(rings ?? { ring0_addr: ip }),
      })),
  }),
  route({
    method: 'GET',
    path: '/cluster/config/qdevice',
    permission: onCluster('Sys.Audit'),
    handle: ({ cluster: { qdevice } }) =>
      qdevice
        ? {
            State: qdevice.connected ? 'Connected' : 'Connect failed',
            Algorithm: 'Fifty-Fifty split',
            'QNetd host': '192.0.2.9:5403',
          }
        : {},
  }),
  route({
    method: 'GET',
    path: '/version',
    permission: 'user',
    handle: ({ cluster, host }) => releaseOf(cluster, cluster.node(host)),
  }),
  route({
    method: 'GET',
    path: '/nodes',
    permission: 'user',
    handle: (call) =>
      [...call.cluster.nodes.values()].map((node) => ({
        ...nodeRow(call, node),
        ssl_fingerprint: node.fingerprint ?? call.cluster.tls.fingerprint,
      })),
  }),
];
