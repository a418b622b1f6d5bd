import { toSeconds } from '../common/clock.ts';
import { fail } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import { keepAsUnused } from './config-change.ts';
import { checkUnlocked, isRunning, isTemplate, type SimGuest, type SimSnapshot } from './guest.ts';
import { ownVolumes } from './inventory.ts';
import { powerOn } from './power.ts';
import type { Worker } from './tasks.ts';
import { disksOf, hasFeature, volumesOf } from './volumes.ts';

/** Config keys that a snapshot neither saves nor rolls back. */
const NOT_IN_SNAPSHOTS = /^(description|lock|parent|unused\d+)$/;

export function snapshotOf(guest: SimGuest, name: string): SimSnapshot {
  return guest.snapshots.find((snapshot) => snapshot.name === name) ?? fail(`snapshot '${name}' does not exist`);
}

export function addSnapshot(cluster: Cluster, guest: SimGuest, name: string, description = ''): SimSnapshot {
  const snapshot = {
    name,
    description,
    time: toSeconds(cluster.now()),
    parent: guest.config.parent?.toString(),
    config: Object.fromEntries(Object.entries(guest.config).filter(([key]) => !NOT_IN_SNAPSHOTS.test(key))),
    files: new Map(guest.files),
  };
  guest.snapshots.push(snapshot);
  guest.config.parent = name;
  return snapshot;
}

export function isUsedBySnapshot(guest: SimGuest, volid: string): boolean {
  return guest.snapshots.some(({ config }) => volumesOf(config).some((disk) => disk.volid === volid));
}

export function canSnapshot(cluster: Cluster, { kind, config }: SimGuest): boolean {
  return disksOf(config)
    .filter(({ role }) => role === 'disk')
    .every(({ storage, volid }) => storage && hasFeature('snapshot', kind, cluster.storage(storage), volid, false));
}

/** Shows `lock` in the config for as long as the work takes. */
export async function underConfigLock<T>(guest: SimGuest, lock: string, work: () => Promise<T>): Promise<T> {
  checkUnlocked(guest);
  guest.config.lock = lock;
  try {
    return await work();
  } finally {
    delete guest.config.lock;
  }
}

export async function takeSnapshot(
  cluster: Cluster,
  guest: SimGuest,
  worker: Worker,
  { snapname, description, vmstate }: { snapname: string; description?: string; vmstate?: unknown },
): Promise<void> {
  if (isTemplate(guest)) fail("you can't take a snapshot if it's a template");
  await underConfigLock(guest, 'snapshot', async () => {
    if (guest.snapshots.some(({ name }) => name === snapname)) fail(`snapshot name '${snapname}' already used`);
    if (!canSnapshot(cluster, guest)) fail('snapshot feature is not available');
    for (const { key, volid, role } of guest.kind === 'qemu' ? volumesOf(guest.config) : []) {
      if (role === 'disk') worker.log(`snapshotting 'drive-${key}' (${volid})`);
    }
    await worker.sleep(cluster.timings.snapshot);
    addSnapshot(cluster, guest, snapname, description).vmstate = Boolean(vmstate) && isRunning(guest);
  });
}

export async function deleteSnapshot(cluster: Cluster, guest: SimGuest, worker: Worker, name: string): Promise<void> {
  const snapshot = snapshotOf(guest, name);
  if (isTemplate(guest)) fail("you can't delete a snapshot if vm is a template");
  await underConfigLock(guest, 'snapshot-delete', () => worker.sleep(cluster.timings.snapshot));
  keepingVolumes(guest, () => {
    guest.snapshots = guest.snapshots.filter((other) => other !== snapshot);
  });
  for (const child of guest.snapshots) if (child.parent === name) child.parent = snapshot.parent;
  if (guest.config.parent !== name) return;
  if (snapshot.parent) guest.config.parent = snapshot.parent;
  else delete guest.config.parent;
}

export async function rollBack(cluster: Cluster, guest: SimGuest, worker: Worker, name: string): Promise<void> {
  if (isTemplate(guest)) fail("you can't rollback if vm is a template");
  const snapshot = snapshotOf(guest, name);
  const onZfs = volumesOf(snapshot.config).find(
    ({ storage, role }) => role === 'disk' && cluster.storage(storage).type === 'zfspool',
  );
  if (onZfs && guest.snapshots.at(-1) !== snapshot) {
    fail(`can't rollback, '${name}' is not most recent snapshot on '${onZfs.volid}'`);
  }
  await underConfigLock(guest, 'rollback', async () => {
    guest.state = 'stopped';
    await worker.sleep(cluster.timings.snapshot);
  });
  keepingVolumes(guest, () => {
    const attached = volumesOf(snapshot.config).map(({ volid }) => volid);
    const kept = Object.entries(guest.config).filter(
      ([key, value]) => NOT_IN_SNAPSHOTS.test(key) && !attached.includes(String(value)),
    );
    guest.config = { ...snapshot.config, ...Object.fromEntries(kept), parent: name };
    guest.pending = {};
  });
  guest.files = new Map(snapshot.files);
  if (guest.config.vmgenid) guest.config.vmgenid = cluster.random.uuid();
  if (snapshot.vmstate) powerOn(cluster, guest);
}

/** A disk that the config no longer names after `change` becomes an unused disk. */
function keepingVolumes(guest: SimGuest, change: () => void): void {
  const before = ownVolumes(guest);
  change();
  const after = ownVolumes(guest).map(({ volid }) => volid);
  for (const { volid, size } of before) {
    if (!after.includes(volid) && !volid.includes('cloudinit')) keepAsUnused(guest, volid, size);
  }
}
