import { flag, nodeParam, required, storageParam, text, vmidParam } from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { toSeconds } from '../clock.ts';
import type { Caller } from '../model/access.ts';
import { digestOf } from '../model/guest.ts';
import { MIB, splitList } from '../model/property-string.ts';
import { checkEnabled, holdsFiles, isEnabled, isOnNode, type SimStorage } from '../model/storage.ts';
import { baseOf, formatOf, volumesOf } from '../model/volumes.ts';

const MAY_SEE = ['Datastore.Audit', 'Datastore.AllocateSpace'];

interface VolumeRow {
  volid: string;
  content: string;
  vmid?: number;
}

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
        digest: digestOf([...call.cluster.storages.keys()]),
      })),
});

const onNode = route({
  method: 'GET',
  path: '/nodes/{node}/storage',
  params: {
    content: text({ format: 'pve-storage-content-list' }),
    enabled: flag(),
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
        const active = Number(isEnabled(storage, node));
        const [total, used] = [storage.totalBytes * active, storage.usedBytes * active];
        return {
          ...summary(storage),
          shared: Number(storage.shared),
          enabled: active,
          active,
          total,
          used,
          avail: total - used,
          used_fraction: total ? used / total : undefined,
        };
      });
  },
});

/** Guests' volumes are read off their configs, so the two cannot disagree. */
function imageRows({ cluster, node }: Call, storage: SimStorage): VolumeRow[] {
  const owners = cluster.guestsInOrder().filter((guest) => storage.shared || guest.node === node);
  return owners.flatMap(({ vmid, kind, config, detachedSizes, boot }) =>
    volumesOf(config)
      .filter((disk) => disk.storage === storage.id)
      .map(({ volid, role, size: stated }) => {
        const size = role === 'cloudinit' ? 4 * MIB : stated || (detachedSizes[volid] ?? 0);
        const base = baseOf(volid);
        return {
          volid,
          vmid,
          content: kind === 'qemu' ? 'images' : 'rootdir',
          format: formatOf(volid),
          size,
          ctime: toSeconds(boot.at),
          ...(holdsFiles(storage) && { used: Math.round(size / 5), parent: base ? `../${base}` : null }),
        };
      }),
  );
}

/** Rows that fail this are left out without a word: an auditor sees no backups. */
function maySee(caller: Caller, storage: SimStorage, { content, vmid }: VolumeRow): boolean {
  const path = `/storage/${storage.id}`;
  if (caller.can(path, 'Datastore.Allocate') || ['iso', 'vztmpl', 'import'].includes(content)) return true;
  if (!vmid) return false;
  if (content === 'backup')
    return caller.can(path, 'Datastore.AllocateSpace') && caller.can(`/vms/${vmid}`, 'VM.Backup');
  return caller.can(path, 'Datastore.Audit') && caller.can(`/vms/${vmid}`, 'VM.Config.Disk');
}

const content = route({
  method: 'GET',
  path: '/nodes/{node}/storage/{storage}/content',
  params: { storage: required(storageParam), content: text({ format: 'pve-storage-content' }), vmid: vmidParam },
  permission: { path: '/storage/{storage}', anyOf: MAY_SEE },
  handle(call) {
    const { cluster, caller, node, params } = call;
    const storage = checkEnabled(cluster.storage(params.storage), node);
    const files = storage.files
      .filter((file) => storage.shared || node === (file.node ?? node))
      .map(({ name, ...file }) => ({ ...file, node: undefined, volid: `${storage.id}:${name}` }));
    const wantsImages = [undefined, 'images', 'rootdir'].includes(params.content);
    return [...(wantsImages ? imageRows(call, storage) : []), ...files].filter(
      (row) =>
        storage.content.includes(row.content) &&
        row.content === (params.content ?? row.content) &&
        row.vmid === (params.vmid ?? row.vmid) &&
        maySee(caller, storage, row),
    );
  },
});

export const storageRoutes: Route[] = [definitions, onNode, content];
