import { flag, nodeParam, storageParam, text } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { digestOf } from '../model/guest.ts';
import { splitList } from '../model/property-string.ts';
import {
  backingOf,
  folderOf,
  formatsOf,
  holdsFiles,
  holdsLuns,
  isActive,
  isEnabled,
  isOnNode,
  type SimStorage,
  usedOn,
} from '../model/storage.ts';

export const MAY_SEE = ['Datastore.Audit', 'Datastore.AllocateSpace'];

function visibleStorages({ cluster, caller }: Call): SimStorage[] {
  return [...cluster.storages.values()].filter(({ id }) => caller.can(`/storage/${id}`, ...MAY_SEE));
}

function summary({ id, type, content }: SimStorage): object {
  return { storage: id, type, content: content.join(',') };
}

const definitions = route({
  method: 'GET',
  path: '/storage',
  params: { type: text() },
  permission: 'user',
  handle: (call) =>
    visibleStorages(call)
      .filter(({ type }) => type === (call.params.type ?? type))
      .map((storage) => ({
        ...summary(storage),
        shared: storage.shared ? 1 : undefined,
        disable: storage.disabled ? 1 : undefined,
        nodes: storage.nodes?.join(','),
        ...(['nfs', 'cifs', 'pbs'].includes(storage.type) && { server: storage.backing }),
        'encryption-key': storage.encryptionKey,
        'prune-backups': storage.retention,
        'snapshot-as-volume-chain': storage.volumeChain ? 1 : undefined,
        ...(storage.type === 'lvmthin' && { vgname: backingOf(storage), thinpool: 'data' }),
        ...(storage.type === 'zfspool' && { pool: backingOf(storage), mountpoint: storage.path }),
        ...(storage.type === 'lvm' && { vgname: backingOf(storage), base: storage.base }),
        ...(storage.type === 'zfs' && { pool: backingOf(storage), iscsiprovider: 'LIO' }),
        ...((holdsFiles(storage) || storage.type === 'btrfs') && { path: folderOf(storage) }),
        ...((holdsLuns(storage) || storage.type === 'zfs') && {
          portal: 'san.example.test',
          target: `iqn.2024-01.test.example:${backingOf(storage)}`,
        }),
        digest: digestOf([...call.cluster.storages.keys()]),
      })),
});

function formatFields(storage: SimStorage, version: number): object {
  const supported = formatsOf(storage);
  const preset = storage.type === 'lvm' && storage.volumeChain ? 'qcow2' : 'raw';
  return {
    format: [Object.fromEntries(supported.map((name) => [name, 1])), preset],
    ...(version === 9 && { formats: { supported, default: preset } }),
    ...(holdsLuns(storage) && { select_existing: 1 }),
  };
}

const onNode = route({
  method: 'GET',
  path: '/nodes/{node}/storage',
  params: {
    content: text({ format: 'pve-storage-content-list' }),
    enabled: flag(),
    format: flag(),
    storage: storageParam,
    target: nodeParam,
  },
  permission: 'user',
  handle(call) {
    const { node } = call;
    const { content, enabled, storage: only, target = node } = call.params;
    return visibleStorages(call)
      .filter(({ id }) => id === (only ?? id))
      .filter((storage) => !content || splitList(content).some((type) => storage.content.includes(type)))
      .filter((storage) => !enabled || isEnabled(storage, node))
      .filter((storage) => target === node || (storage.shared && isOnNode(storage, target)))
      .map((storage) => {
        const active = Number(isActive(storage, node));
        const [total, used] = [storage.totalBytes * active, usedOn(storage, node) * active];
        return {
          ...summary(storage),
          shared: Number(storage.shared),
          enabled: Number(isEnabled(storage, node)),
          active,
          total,
          used,
          avail: total - used,
          used_fraction: total ? used / total : undefined,
          ...(call.params.format && isEnabled(storage, node) && formatFields(storage, call.cluster.version)),
        };
      });
  },
});

export const storageRoutes: Route[] = [definitions, onNode];
