import { X509Certificate } from 'node:crypto';
import { flag, oneOf, required, text, vmidParam } from '../api/params.ts';
import { type Call, onCluster, onNode, Page, type Permission, type Route, route } from '../api/route.ts';
import { toSeconds } from '../common/clock.ts';
import { fail, forbid } from '../common/errors.ts';
import { localTimeOf, type SimNode } from '../model/node.ts';
import { releaseOf } from '../model/packages.ts';
import { GIB } from '../model/property-string.ts';
import { isEnabled, type SimStorage, type StorageType, usedOn } from '../model/storage.ts';
import { checkCephInstalled } from './ceph.ts';

const TWO_YEARS_SECONDS = 730 * 86_400;
const THIN_METADATA_BYTES = 8 * GIB;

function about(name: string, permission: Permission, answer: (node: SimNode, call: Call) => unknown): Route {
  return route({
    method: 'GET',
    path: `/nodes/{node}/${name}`,
    permission,
    handle: (call) => answer(call.cluster.node(call.node), call),
  });
}

function status(node: SimNode, { cluster }: Call): object {
  const { cpu, memoryTotal, memoryUsed, rootTotal, rootUsed } = node;
  const { version, repoid } = releaseOf(cluster, node);
  const kernel = {
    sysname: 'Linux',
    release: node.apt.runningKernel,
    version: '#1 SMP PREEMPT_DYNAMIC',
    machine: 'x86_64',
  };
  const free = memoryTotal - memoryUsed;
  return {
    uptime: toSeconds(cluster.now() - node.bootedAt),
    cpu,
    wait: 0.002,
    idle: 0,
    loadavg: [1, 0.9, 0.8].map((share) => (cpu * node.cpus * share).toFixed(2)),
    cpuinfo: {
      cpus: node.cpus,
      cores: node.cpus / 2,
      sockets: 1,
      model: node.cpuModel,
      flags: node.cpuFlags.join(' '),
      mhz: '3000.000',
    },
    memory: { total: memoryTotal, used: memoryUsed, free, ...(cluster.version === 9 && { available: free }) },
    swap: { total: 8 * GIB, used: 0, free: 8 * GIB },
    ksm: { shared: 0 },
    rootfs: { total: rootTotal, used: rootUsed, free: rootTotal - rootUsed, avail: rootTotal - rootUsed },
    pveversion: `pve-manager/${version}/${repoid}`,
    kversion: `Linux ${kernel.release} ${kernel.version}`,
    'current-kernel': kernel,
    'boot-info': { mode: 'efi', secureboot: 0 },
  };
}

function storagesOf({ cluster, node }: Call, type: StorageType): SimStorage[] {
  return [...cluster.storages.values()].filter((storage) => storage.type === type && isEnabled(storage, node));
}

function zfsPools(node: SimNode, call: Call): object[] {
  return storagesOf(call, 'zfspool').map((storage, index) => {
    const [size, alloc] = [storage.totalBytes, usedOn(storage, node.name)];
    return {
      name: index ? storage.id : 'rpool',
      health: node.zfsHealth,
      size,
      alloc,
      free: size - alloc,
      frag: 4,
      dedup: 1,
    };
  });
}

function thinPools(node: SimNode, call: Call): object[] {
  return storagesOf(call, 'lvmthin').map((storage, index) => ({
    lv: index ? storage.id : 'data',
    vg: 'pve',
    lv_size: storage.totalBytes,
    used: usedOn(storage, node.name),
    metadata_size: THIN_METADATA_BYTES,
    metadata_used: Math.round(THIN_METADATA_BYTES * node.thinMetadataUse),
  }));
}

function certificates(node: SimNode, { cluster }: Call): object[] {
  const expiry = toSeconds(node.certificateExpiresAt);
  const files = [
    { filename: 'pve-root-ca.pem', pem: cluster.tls.caPem, notafter: toSeconds(cluster.now()) + 4 * TWO_YEARS_SECONDS },
    { filename: 'pve-ssl.pem', pem: cluster.tls.leafPem, notafter: expiry, san: ['localhost', '127.0.0.1', node.name] },
  ];
  return files.map((file) => {
    const { subject, issuer, fingerprint256 } = new X509Certificate(file.pem);
    const key = { 'public-key-type': 'id-ecPublicKey', 'public-key-bits': 256 };
    return {
      ...file,
      ...key,
      subject: `/${subject}`,
      issuer: `/${issuer}`,
      fingerprint: fingerprint256,
      notbefore: expiry - TWO_YEARS_SECONDS,
    };
  });
}

const network = route({
  method: 'GET',
  path: '/nodes/{node}/network',
  params: { type: text() },
  permission: 'user',
  handle({ cluster, caller, node, params }) {
    const wanted = params.type?.replace(/^any_(local_)?/, '');
    const mayUse = (bridge: unknown) => caller.can(`/sdn/zones/localnetwork/${String(bridge)}`, 'SDN.Audit', 'SDN.Use');
    const own = cluster
      .node(node)
      .network.filter(({ type, iface }) => type === (wanted ?? type) && (type !== 'bridge' || mayUse(iface)))
      .map((row, index) => ({ active: 1, families: ['inet'], priority: index + 3, ...row }));
    const virtual = cluster.vnets
      .filter(
        ({ zone, vnet }) =>
          params.type === 'any_bridge' && caller.can(`/sdn/zones/${zone}/${vnet}`, 'SDN.Audit', 'SDN.Use'),
      )
      .map(({ vnet }) => ({ iface: vnet, type: 'vnet', active: 1 }));
    const rows = [...own, ...virtual];
    const { networkChanges: changes } = cluster.node(node);
    // This reply has `changes` beside its `data`, and no `total`.
    return changes ? Object.assign(new Page(rows, 0), { total: undefined, changes }) : rows;
  },
});

const vnets = route({
  method: 'GET',
  path: '/cluster/sdn/vnets',
  params: { running: flag() },
  permission: 'user',
  handle: ({ cluster, caller }) =>
    cluster.vnets
      .filter(({ zone, vnet }) => caller.can(`/sdn/zones/${zone}/${vnet}`, 'SDN.Audit', 'SDN.Allocate'))
      .map((row) => ({ type: 'vnet', ...row })),
});

const zones = route({
  method: 'GET',
  path: '/cluster/sdn/zones',
  params: { running: flag() },
  permission: 'user',
  handle: ({ cluster, caller }) =>
    cluster.zones.filter(({ zone }) => caller.can(`/sdn/zones/${zone}`, 'SDN.Audit', 'SDN.Allocate')),
});

const disks = route({
  method: 'GET',
  path: '/nodes/{node}/disks/list',
  params: { skipsmart: flag(), 'include-partitions': flag(), type: oneOf('unused', 'journal_disks') },
  permission: { check: ['or', ['perm', '/', ['Sys.Audit']], ['perm', '/nodes/{node}', ['Sys.Audit']]] },
  handle({ cluster, caller, node, params }) {
    if (!caller.can('/', 'Sys.Audit') && !caller.can(`/nodes/${node}`, 'Sys.Audit')) forbid();
    return cluster
      .node(node)
      .disks.filter(({ used }) => params.type !== 'unused' || !used)
      .map((disk, index) => ({
        ...disk,
        ...(params.skipsmart && { health: 'UNKNOWN', wearout: 'N/A' }),
        type: 'ssd',
        vendor: 'ATA',
        serial: `SIM-${node}-${index}`,
        gpt: 1,
        osdid: -1,
        'osdid-list': null,
      }));
  },
});

const smart = route({
  method: 'GET',
  path: '/nodes/{node}/disks/smart',
  params: { disk: required(text()), healthonly: flag() },
  permission: onCluster('Sys.Audit'),
  handle({ cluster, node, params }) {
    const { health } =
      cluster.node(node).disks.find(({ devpath }) => devpath === params.disk) ?? fail('not a valid block device');
    const sectors = { id: '  5', name: 'Reallocated_Sector_Ct', flags: 'PO--CK', threshold: 10 };
    const reading =
      health === 'PASSED'
        ? { value: 100, worst: 100, raw: '0', fail: '-' }
        : { value: 2, worst: 2, raw: '3912', fail: 'NOW' };
    return params.healthonly ? { health } : { health, type: 'ata', attributes: [{ ...sectors, ...reading }] };
  },
});

const replication = route({
  method: 'GET',
  path: '/nodes/{node}/replication',
  params: { guest: vmidParam },
  permission: 'user',
  handle({ cluster, caller, node, params }) {
    const now = toSeconds(cluster.now());
    return cluster
      .node(node)
      .replication.filter(({ guest }) => guest === (params.guest ?? guest) && caller.can(`/vms/${guest}`, 'VM.Audit'))
      .map((job) => ({
        id: `${job.guest}-0`,
        jobnum: 0,
        type: 'local',
        source: node,
        vmtype: cluster.guests.get(Number(job.guest))?.kind,
        fail_count: 0,
        duration: 2.4,
        last_try: now - 300,
        last_sync: now - 300 - 1800 * Number(job.fail_count ?? 0),
        next_sync: now + 600,
        ...job,
      }));
  },
});

const replicationConfig = route({
  method: 'GET',
  path: '/cluster/replication',
  permission: 'user',
  handle: ({ cluster, caller }) =>
    [...cluster.nodes.values()].flatMap(({ name, replication: jobs }) =>
      jobs
        .filter(({ guest }) => caller.can(`/vms/${guest}`, 'VM.Audit'))
        .map(({ guest, id = `${guest}-0`, jobnum = 0, target, schedule, disable, remove_job, comment }) => {
          return { id, guest, jobnum, type: 'local', source: name, target, schedule, disable, remove_job, comment };
        }),
    ),
});

const cephStatus = (path: string): Route =>
  route({
    method: 'GET',
    path,
    permission: onCluster('Sys.Audit', 'Datastore.Audit'),
    handle({ cluster, node }) {
      const storage = checkCephInstalled({ cluster, node });
      const checks = Object.entries(cluster.cephChecks);
      const worst = ['HEALTH_ERR', 'HEALTH_WARN'].find((level) =>
        checks.some(([, { severity }]) => severity === level),
      );
      const described = checks.map(([code, { severity, message }]): [string, object] => [
        code,
        { severity, summary: { message, count: 1 }, detail: [], muted: false },
      ]);
      const hosts = [...cluster.nodes.values()].filter(({ hasCeph }) => hasCeph);
      const up = hosts.filter(({ online }) => online);
      const osdsOn = (nodes: SimNode[]): number => nodes.flatMap(({ cephOsds }) => cephOsds).length;
      const { totalBytes, usedBytes } = storage;
      return {
        health: { status: worst ?? 'HEALTH_OK', checks: Object.fromEntries(described), mutes: [] },
        quorum_names: up.filter(({ cephMonitor }) => cephMonitor).map(({ name }) => name),
        osdmap: { num_osds: osdsOn(hosts), num_up_osds: osdsOn(up), num_in_osds: osdsOn(hosts) },
        pgmap: { num_pgs: 128, bytes_total: totalBytes, bytes_used: usedBytes, bytes_avail: totalBytes - usedBytes },
      };
    },
  });

export const nodeStatusRoutes: Route[] = [
  about('status', onNode('Sys.Audit'), status),
  about('version', 'user', (node, { cluster }) => releaseOf(cluster, node)),
  about('time', onNode('Sys.Audit'), (node, { cluster }) => {
    const localtime = toSeconds(Date.parse(`${localTimeOf(node, cluster.now())}Z`));
    return { time: toSeconds(cluster.now()), localtime, timezone: node.timezone ?? 'UTC' };
  }),
  about('dns', onNode('Sys.Audit'), () => ({ search: 'example.com', dns1: '192.0.2.1' })),
  about('disks/zfs', onCluster('Sys.Audit'), zfsPools),
  about('disks/lvmthin', onCluster('Sys.Audit'), thinPools),
  about('certificates/info', 'user', certificates),
  network,
  vnets,
  zones,
  disks,
  smart,
  replication,
  replicationConfig,
  cephStatus('/cluster/ceph/status'),
  cephStatus('/nodes/{node}/ceph/status'),
];
