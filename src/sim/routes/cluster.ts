import { oneOf, text, vmidParam } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { toSeconds } from '../clock.ts';
import { fail, rejectParams } from '../errors.ts';
import { CLUSTER_NAME, type Cluster, ENTRY_NODE, type SimNode } from '../model/cluster.ts';
import { digestOf, isTemplate, nameOf, type SimGuest } from '../model/guest.ts';
import { haState } from '../model/ha.ts';
import { GIB } from '../model/property-string.ts';
import { isEnabled } from '../model/storage.ts';
import { NODE_CPUS, usageOf } from '../model/usage.ts';

const RELEASES = {
  8: { release: '8.4', version: '8.4.21', repoid: '5e1f0a08' },
  9: { release: '9.2', version: '9.2.11', repoid: '5e1f0a09' },
};

const mayAuditCluster = { path: '/', anyOf: ['Sys.Audit'] };

/** Where a guest is comes from the config store, and is current. How it is comes from the last status cycle. */
function guestRow(cluster: Cluster, guest: SimGuest): object {
  const { vmid, kind, node } = guest;
  const row = { id: `${kind}/${vmid}`, type: kind, vmid, node, status: 'unknown' };
  const report = cluster.status.latest(vmid);
  if (!report) return row;
  const { cpus, ...usage } = usageOf(report, cluster.version);
  return {
    ...row,
    name: nameOf(report),
    status: report.state,
    template: Number(isTemplate(report)),
    maxcpu: cpus,
    ...(cluster.version === 9 && { memhost: 0 }),
    ...usage,
  };
}

function guestRows({ cluster, caller }: Call): object[] {
  return cluster
    .guestsInOrder()
    .filter(({ vmid }) => caller.can(`/vms/${vmid}`, 'VM.Audit'))
    .map((guest) => ({
      ...guestRow(cluster, guest),
      lock: guest.config.lock,
      tags: guest.config.tags,
      pool: guest.pool && caller.can(`/pool/${guest.pool}`, 'Pool.Audit') ? guest.pool : undefined,
      hastate: guest.ha ? haState(guest) : undefined,
    }));
}

function nodeRow({ cluster, caller }: Call, { name, id, online, bootedAt }: SimNode): object {
  const row = { id: `node/${name}`, type: 'node', node: name, status: online ? 'online' : 'offline' };
  if (!online) return row;
  if (!caller.can(`/nodes/${name}`, 'Sys.Audit')) return { ...row, level: '' };
  return {
    ...row,
    level: '',
    uptime: toSeconds(cluster.now() - bootedAt),
    maxcpu: NODE_CPUS,
    cpu: 0.16 / id,
    maxmem: 128 * GIB,
    mem: (32 - 6 * id) * GIB,
    maxdisk: 96 * GIB,
    disk: 12 * GIB,
  };
}

function storageRows({ cluster, caller }: Call): object[] {
  const visible = [...cluster.storages.values()].filter(({ id }) => caller.can(`/storage/${id}`, 'Datastore.Audit'));
  return [...cluster.nodes.values()].flatMap(({ name, online }) =>
    visible
      .filter((storage) => isEnabled(storage, name))
      .map((storage) => ({
        id: `storage/${name}/${storage.id}`,
        type: 'storage',
        storage: storage.id,
        node: name,
        plugintype: storage.type,
        content: storage.content.join(','),
        shared: Number(storage.shared),
        status: online ? 'available' : 'unknown',
        ...(online && { disk: storage.usedBytes, maxdisk: storage.totalBytes }),
      })),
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

function visiblePools({ cluster, caller }: Call): string[] {
  return [...cluster.pools].filter((pool) => caller.can(`/pool/${pool}`, 'Pool.Audit'));
}

const resources = route({
  method: 'GET',
  path: '/cluster/resources',
  params: { type: oneOf('vm', 'storage', 'node', 'sdn') },
  permission: 'user',
  handle(call) {
    const { type } = call.params;
    const rows = {
      pool: () => visiblePools(call).map((pool) => ({ id: `/pool/${pool}`, type: 'pool', pool })),
      vm: () => guestRows(call),
      node: () =>
        [...call.cluster.nodes.values()].map((node) => ({
          ...nodeRow(call, node),
          ...(node.online && { 'cgroup-mode': 2 }),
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
  permission: mayAuditCluster,
  handle: ({ cluster: { nodes, quorate } }) => [
    { id: 'cluster', type: 'cluster', name: CLUSTER_NAME, nodes: nodes.size, quorate: Number(quorate), version: 3 },
    ...[...nodes.values()].map(({ name, id, ip, online }) => ({
      id: `node/${name}`,
      type: 'node',
      name,
      nodeid: id,
      ip,
      level: '',
      local: Number(name === ENTRY_NODE),
      online: Number(online),
    })),
  ],
});

const pools = route({
  method: 'GET',
  path: '/pools',
  params: { poolid: text({ format: 'pve-poolid' }), type: { ...oneOf('qemu', 'lxc', 'storage'), requires: 'poolid' } },
  permission: 'user',
  handle(call) {
    const { cluster, caller } = call;
    const { poolid, type } = call.params;
    if (!poolid) return visiblePools(call).map((pool) => ({ poolid: pool }));
    caller.need(`/pool/${poolid}`, 'Pool.Audit');
    if (!cluster.pools.has(poolid)) fail(`pool '${poolid}' does not exist`);
    const members = cluster.guestsInOrder().filter(({ pool, kind }) => pool === poolid && kind === (type ?? kind));
    return [{ poolid, members: members.map((guest) => guestRow(cluster, guest)) }];
  },
});

export const clusterRoutes: Route[] = [
  resources,
  nextId,
  status,
  pools,
  route({ method: 'GET', path: '/version', permission: 'user', handle: ({ cluster }) => RELEASES[cluster.version] }),
  route({
    method: 'GET',
    path: '/nodes',
    permission: 'user',
    handle: (call) =>
      [...call.cluster.nodes.values()].map((node) => ({
        ...nodeRow(call, node),
        ssl_fingerprint: call.cluster.fingerprint,
      })),
  }),
  route({
    method: 'GET',
    path: '/cluster/firewall/options',
    permission: mayAuditCluster,
    handle: ({ cluster: { firewall } }) => ({ ...firewall, digest: digestOf(firewall) }),
  }),
];
