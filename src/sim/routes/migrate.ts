import { decimal, flag, integer, nodeParam, oneOf, required, text } from '../api/params.ts';
import { type Call, onGuest, onNode, type Route, route, startTask } from '../api/route.ts';
import { fail, rejectParams } from '../common/errors.ts';
import type { Cluster } from '../model/cluster.ts';
import { checkUnlocked, type GuestKind, isRunning, type SimGuest } from '../model/guest.ts';
import { fileHaRequest, isBarredFrom, isHaManaged, keptFrom, keptWith, sidOf } from '../model/ha.ts';
import {
  heldDisks,
  localDevices,
  type MigrationOptions,
  mappedResources,
  migrate,
  migrationTaskType,
  missingMappings,
  parseStorageMap,
  type StorageMap,
  sharesClipboardLive,
} from '../model/migration.ts';
import { splitList } from '../model/property-string.ts';
import { checkLiveTarget } from '../model/replication.ts';
import { checkEnabled, isEnabled } from '../model/storage.ts';
import { disksOf } from '../model/volumes.ts';

const mayMigrate = onGuest('VM.Migrate');

function loadForMigration({ cluster, node, vmid }: Call, kind: GuestKind, target: string): SimGuest {
  if (target === node) rejectParams({ target: 'target is local node.' });
  cluster.checkQuorum();
  cluster.node(target);
  return cluster.guest({ kind, node, vmid });
}

function checkStorageMap(
  { cluster, caller }: Call,
  guest: SimGuest,
  map: string | undefined,
  target: string,
): StorageMap {
  const storageMap = parseStorageMap(map);
  if (map && !splitList(map).includes('1')) caller.need(`/vms/${guest.vmid}`, 'VM.Config.Disk');
  for (const id of storageMap.values()) {
    const { content } = checkEnabled(cluster.storage(id), target);
    caller.need(`/storage/${id}`, 'Datastore.AllocateSpace');
    if (guest.kind === 'qemu' && !content.includes('images')) fail(`storage '${id}' does not support vm images`);
    if (guest.kind === 'lxc' && !content.includes('rootdir')) fail(`storage '${id}' does not support CT rootdirs`);
  }
  return storageMap;
}

/** For an HA guest, only the target is passed on and the other options are lost. */
function begin(call: Call, guest: SimGuest, options: MigrationOptions): string {
  const { cluster, caller, node, vmid } = call;
  const { kind } = guest;
  if (isHaManaged(guest))
    return fileHaRequest(cluster, guest, node, caller.id, { action: 'migrate', target: options.target });
  return startTask(call, migrationTaskType(kind), (worker) => migrate(cluster, { kind, node, vmid }, worker, options));
}

const migrateVm = route({
  method: 'POST',
  path: '/nodes/{node}/qemu/{vmid}/migrate',
  params: {
    target: required(nodeParam),
    online: flag(),
    'with-local-disks': flag(),
    'with-conntrack-state': flag({ since: 9 }),
    targetstorage: text(),
    bwlimit: integer({ minimum: 0 }),
    force: flag(),
    migration_type: oneOf('secure', 'insecure'),
    migration_network: text(),
  },
  permission: mayMigrate,
  handle(call) {
    const { cluster, caller, params } = call;
    const { target, online, force } = params;
    caller.needRootFor(params, 'force', 'migration_type', 'migration_network');
    const guest = loadForMigration(call, 'qemu', target);
    checkUnlocked(guest);
    if (isRunning(guest) && !online) fail("can't migrate running VM without --online");
    if (isRunning(guest) && !force) checkLiveTarget(cluster, guest, target);
    const storageMap = checkStorageMap(call, guest, params.targetstorage, target);
    for (const { storage, role } of storageMap.size ? [] : disksOf(guest.config)) {
      if (storage && role !== 'unused') checkEnabled(cluster.storage(storage), target);
    }
    return begin(call, guest, { target, online, force, storageMap, withLocalDisks: params['with-local-disks'] });
  },
});

const migrateContainer = route({
  method: 'POST',
  path: '/nodes/{node}/lxc/{vmid}/migrate',
  params: {
    target: required(nodeParam),
    online: flag(),
    restart: flag(),
    timeout: integer(),
    'target-storage': text(),
    bwlimit: decimal({ minimum: 0 }),
  },
  permission: mayMigrate,
  handle(call) {
    const { target, online, restart, timeout } = call.params;
    const guest = loadForMigration(call, 'lxc', target);
    if (isRunning(guest) && !online && !restart) fail("can't migrate running container without --online or --restart");
    const storageMap = checkStorageMap(call, guest, call.params['target-storage'], target);
    return begin(call, guest, { target, online, restart, timeout, storageMap });
  },
});

function haDependents(cluster: Cluster, guest: SimGuest): object {
  if (cluster.version === 8 || !isHaManaged(guest)) return {};
  return {
    'dependent-ha-resources': keptWith(cluster, guest).flatMap((other) => (other === guest ? [] : sidOf(other))),
  };
}

function haObjections(cluster: Cluster, guest: SimGuest, node: string): object {
  const rivals = cluster.version === 9 ? keptFrom(cluster, guest).filter((other) => other.node === node) : [];
  const blocking = rivals.map((other) => ({ sid: sidOf(other), cause: 'resource-affinity' }));
  if (cluster.version === 9 && isHaManaged(guest) && isBarredFrom(cluster, guest, node))
    blocking.push({ sid: sidOf(guest), cause: 'node-affinity' });
  return blocking.length > 0 ? { 'blocking-ha-resources': blocking } : {};
}

const vmPreconditions = route({
  method: 'GET',
  path: '/nodes/{node}/qemu/{vmid}/migrate',
  params: { target: nodeParam },
  permission: mayMigrate,
  handle({ cluster, node, vmid }) {
    cluster.checkQuorum();
    const guest = cluster.guest({ kind: 'qemu', node, vmid });
    checkUnlocked(guest);
    const mapped = mappedResources(cluster, guest);
    // A mapped PCI device is listed only where it cannot move. Other mapped resources always are.
    const isListed = (key: string): boolean =>
      !key.startsWith('hostpci') || (isRunning(guest) && !mapped[key]?.['live-migration']);
    const disks = heldDisks(guest).flatMap((disk) =>
      disk.storage ? [{ disk, storage: cluster.storage(disk.storage) }] : [],
    );
    const others = [...cluster.nodes.keys()].filter((name) => name !== node);
    const missingOn = (name: string) =>
      [
        ...new Set(
          disks
            .filter(({ disk, storage }) => disk.inConfig && !isEnabled(storage, name))
            .map(({ storage }) => storage.id),
        ),
      ].sort();
    const objections = others.map((name): [string, object] => [
      name,
      {
        ...(missingOn(name).length > 0 && { unavailable_storages: missingOn(name) }),
        ...(missingMappings(cluster, guest, name).length > 0 && {
          'unavailable-resources': missingMappings(cluster, guest, name),
        }),
        ...haObjections(cluster, guest, name),
      },
    ]);
    return {
      ...haDependents(cluster, guest),
      running: Number(isRunning(guest)),
      // Offline nodes are not excluded, and allowed nodes have an empty entry among the others.
      allowed_nodes: objections.flatMap(([name, reasons]) => (Object.keys(reasons).length === 0 ? name : [])),
      not_allowed_nodes: Object.fromEntries(objections),
      local_disks: disks
        .filter(({ storage }) => !storage.shared)
        .map(({ disk: { volid, key, role, size, inConfig, snapshots } }) => ({
          volid,
          drivename: key,
          size: size || undefined,
          cdrom: Number(role === 'cdrom' || role === 'cloudinit'),
          is_unused: Number(role === 'unused'),
          is_attached: Number(inConfig && role !== 'unused'),
          referenced_in_snapshot:
            snapshots.length > 0 ? Object.fromEntries(snapshots.map((name) => [name, 1])) : undefined,
        })),
      local_resources: [
        ...localDevices(guest),
        ...Object.keys(mapped).filter(isListed),
        ...(sharesClipboardLive(guest) ? ['clipboard=vnc'] : []),
      ],
      'mapped-resources': Object.keys(mapped).sort(),
      'mapped-resource-info': mapped,
      ...(cluster.version === 9 && { 'has-dbus-vmstate': 1 }),
    };
  },
});

/** For a container, only HA's rules are checked. */
const containerPreconditions = route({
  method: 'GET',
  path: '/nodes/{node}/lxc/{vmid}/migrate',
  versions: [9],
  params: { target: nodeParam },
  permission: mayMigrate,
  handle({ cluster, node, vmid }) {
    cluster.checkQuorum();
    const guest = cluster.guest({ kind: 'lxc', node, vmid });
    checkUnlocked(guest);
    const others = [...cluster.nodes.keys()].filter((name) => name !== node);
    const barred = others.filter((name) => Object.keys(haObjections(cluster, guest, name)).length > 0);
    return {
      ...haDependents(cluster, guest),
      running: Number(isRunning(guest)),
      'allowed-nodes': others.filter((name) => !barred.includes(name)),
      'not-allowed-nodes': Object.fromEntries(barred.map((name) => [name, haObjections(cluster, guest, name)])),
    };
  },
});

const capabilities = route({
  method: 'GET',
  path: '/nodes/{node}/capabilities/qemu/migration',
  versions: [9],
  permission: onNode('Sys.Audit'),
  handle: () => ({ 'has-dbus-vmstate': true }),
});

export const migrateRoutes: Route[] = [
  capabilities,
  migrateVm,
  migrateContainer,
  vmPreconditions,
  containerPreconditions,
];
