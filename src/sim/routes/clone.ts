import {
  decimal,
  flag,
  integer,
  nodeParam,
  oneOf,
  type Parsed,
  required,
  snapshotParam,
  storageParam,
  text,
  vmidParam,
} from '../api/params.ts';
import { type Call, onGuest, type Route, route, startTask } from '../api/route.ts';
import { fail, forbid, rejectParams } from '../common/errors.ts';
import { clonedConfig, copyDisks, type DiskCopy, registerClone } from '../model/clone.ts';
import {
  checkUnlocked,
  configAt,
  configFile,
  type GuestConfig,
  isRunning,
  isTemplate,
  type SimGuest,
} from '../model/guest.ts';
import { guestLock } from '../model/locks.ts';
import { checkMappingAccess } from '../model/mappings.ts';
import { bridgePaths, nicsOf } from '../model/network.ts';
import { checkEnabled } from '../model/storage.ts';
import type { Worker } from '../model/tasks.ts';
import { disksOf, hasFeature, volumesOf } from '../model/volumes.ts';

const LOCK_WAIT_MS = 1000;

const COMMON = {
  newid: required(vmidParam),
  description: text(),
  full: flag(),
  pool: text({ format: 'pve-poolid' }),
  snapname: snapshotParam,
  storage: storageParam,
  target: nodeParam,
};
const VM_PARAMS = {
  ...COMMON,
  name: text({ format: 'dns-name' }),
  format: oneOf('raw', 'qcow2', 'vmdk'),
  bwlimit: integer({ minimum: 0 }),
};

type CloneCall = Call<Parsed<typeof COMMON>>;
type VmCloneCall = Call<Parsed<typeof VM_PARAMS>>;

function checkMayAllocate({ caller, params: { newid, pool } }: CloneCall): void {
  if (!caller.can(`/vms/${newid}`, 'VM.Allocate') && !(pool && caller.can(`/pool/${pool}`, 'VM.Allocate'))) forbid();
}

function otherNode({ node, params: { target } }: CloneCall): string | undefined {
  return target === node || target === 'localhost' ? undefined : target;
}

function checkDestination(call: CloneCall, needsImages: boolean): void {
  const { cluster, node, params } = call;
  const target = otherNode(call);
  cluster.checkPool(params.pool);
  if (target) cluster.node(target);
  if (params.storage) {
    const storage = checkEnabled(cluster.storage(params.storage), node);
    if (needsImages && !storage.content.includes('images')) {
      rejectParams({ storage: `storage '${storage.id}' does not support vm images` });
    }
    if (target && !checkEnabled(storage, target).shared) fail(`can't clone to non-shared storage '${storage.id}'`);
  }
  cluster.checkQuorum();
}

function isFull({ params }: CloneCall, source: SimGuest): boolean {
  const full = params.full ?? !isTemplate(source);
  if (!full && params.storage) fail("parameter 'storage' not allowed for linked clones");
  return full;
}

function checkBridges({ caller }: Call, source: SimGuest, config: GuestConfig): void {
  for (const path of nicsOf(source.kind, config).flatMap(bridgePaths)) caller.need(path, 'SDN.Use');
}

/** Pool membership comes last, so a token that is confined to the pool cannot see the guest before. */
function finish(call: CloneCall, clone: SimGuest): void {
  delete clone.config.lock;
  clone.node = otherNode(call) ?? clone.node;
  clone.pool = call.params.pool;
}

/** Runs twice: in the request, and again in the task once the locks are held. */
function planVmClone(call: VmCloneCall): { source: SimGuest; from: GuestConfig; copies: DiskCopy[] } {
  const { cluster, caller, node, vmid, params } = call;
  const { newid, snapname, format } = params;
  checkDestination(call, true);
  const source = cluster.guest({ kind: 'qemu', node, vmid });
  checkUnlocked(source);
  const from = configAt(source, snapname);
  const full = isFull(call, source);
  if (!full && format) fail("parameter 'format' not allowed for linked clones");

  const volumes = volumesOf(from).filter(({ role }) => role !== 'unused');
  for (const { role, storage } of volumes) {
    if (role === 'disk') caller.need(`/storage/${params.storage ?? storage}`, 'Datastore.AllocateSpace');
  }
  if (disksOf(from).some(({ volid }) => volid === 'cdrom')) caller.need('/', 'Sys.Console');
  if (from.vmstatestorage) caller.need(`/storage/${from.vmstatestorage}`, 'Datastore.AllocateSpace');
  checkMappingAccess(caller, from);
  const model = /^(?:cputype=)?custom-([^,]+)/.exec(String(from.cpu))?.[1];
  if (model && cluster.version === 9) caller.need(`/mapping/cpu/${model}`, 'Mapping.Use');
  checkBridges(call, source, from);
  const target = otherNode(call);
  const local = disksOf(from).some(
    ({ role, storage }) => role !== 'unused' && storage && !cluster.storage(storage).shared,
  );
  if (target && local) fail(`can't clone VM to node '${target}' (VM uses local storage)`);
  // Only this node's VMs are checked here. Any other guest with the id makes the task fail later.
  if (cluster.findGuest({ kind: 'qemu', node, vmid: newid }))
    fail(`unable to create VM ${newid}: config file already exists`);

  const copies = volumes.map((disk): DiskCopy => {
    const tpm = disk.key === 'tpmstate0';
    if (tpm && full && isRunning(source) && !snapname) fail('cannot clone TPM state while VM is running');
    const copied = full || tpm || disk.role === 'cloudinit';
    if (!hasFeature(copied ? 'copy' : 'clone', 'qemu', cluster.storage(disk.storage), disk.volid, Boolean(snapname))) {
      const what = `${snapname ? 'a snapshot of ' : ''}'${disk.volid}' (${disk.key})`;
      fail(`${copied ? 'Full' : 'Linked'} clone feature is not supported for ${what}`);
    }
    return { disk, to: cluster.storage(params.storage ?? disk.storage), full: copied, format };
  });
  return { source, from, copies };
}

async function cloneVm(call: VmCloneCall, worker: Worker): Promise<void> {
  const { cluster, node, vmid, params } = call;
  const { source, from, copies } = planVmClone(call);
  if (cluster.version === 9) worker.log(`creating a clone of VM ${vmid} with ID ${params.newid}`);
  if (cluster.guests.has(params.newid)) {
    fail(`close (rename) atomic file '/etc/pve/${configFile('qemu', node, params.newid)}' failed: File exists`);
  }
  const config: GuestConfig = {
    ...clonedConfig(cluster, source, from, copies),
    name: params.name ?? `Copy-of-VM-${from.name ?? vmid}`,
    ...(params.description && { description: params.description }),
    lock: 'clone',
  };
  // Until its first disk is done, the new config holds nothing but the lock.
  const clone = registerClone(cluster, source, params.newid, { lock: 'clone' });
  await copyDisks(cluster, source, clone, config, copies, worker);
  finish(call, clone);
}

const vmClone = route({
  method: 'POST',
  path: '/nodes/{node}/qemu/{vmid}/clone',
  params: VM_PARAMS,
  permission: onGuest('VM.Clone'),
  handle(call) {
    const { cluster, node, vmid, params } = call;
    checkMayAllocate(call);
    const source = cluster.probeVm({ kind: 'qemu', node, vmid });
    planVmClone(call);
    const sourceLock = { ...guestLock(source), waitMs: LOCK_WAIT_MS, shared: !isRunning(source) };
    const cloneLock = { ...guestLock({ kind: 'qemu', node, vmid: params.newid }), waitMs: LOCK_WAIT_MS };
    return startTask(call, 'qmclone', (worker) =>
      cluster.locks.hold(sourceLock, worker, () => cluster.locks.hold(cloneLock, worker, () => cloneVm(call, worker))),
    );
  },
});

function planContainerCopies(call: CloneCall, source: SimGuest, from: GuestConfig, full: boolean): DiskCopy[] {
  const { cluster, caller, params } = call;
  const mounts = disksOf(from).filter(({ role }) => role !== 'unused');
  const copies = mounts.map((disk): DiskCopy => {
    if (!disk.storage) fail(`unable to clone mountpoint '${disk.key}' (type bind)`);
    const to = cluster.storage(params.storage ?? disk.storage);
    caller.need(`/storage/${to.id}`, 'Datastore.AllocateSpace');
    if (full && isRunning(source) && !params.snapname) {
      fail(
        cluster.version === 9
          ? 'Full clone of a running container is only possible from a snapshot'
          : 'Cannot do full clones on a running container without snapshots',
      );
    }
    if (!full && !hasFeature('clone', 'lxc', to, disk.volid, Boolean(params.snapname))) {
      fail(`Linked clone feature for '${disk.volid}' is not available`);
    }
    return { disk, to, full };
  });
  checkBridges(call, source, from);
  const target = otherNode(call);
  if (target && copies.some(({ to }) => !to.shared)) fail(`can't clone CT to node '${target}' (CT uses local storage)`);
  return copies;
}

const containerClone = route({
  method: 'POST',
  path: '/nodes/{node}/lxc/{vmid}/clone',
  params: { ...COMMON, hostname: text({ format: 'dns-name' }), bwlimit: decimal({ minimum: 0 }) },
  permission: onGuest('VM.Clone'),
  handle(call) {
    const { cluster, caller, node, vmid, params } = call;
    const ref = { kind: 'lxc', node, vmid } as const;
    checkMayAllocate(call);
    checkDestination(call, false);
    return cluster.locks.hold(guestLock(ref), cluster, () => {
      const source = cluster.guest(ref);
      checkUnlocked(source);
      cluster.checkIdFree(params.newid);
      const full = isFull(call, source);
      const from = configAt(source, params.snapname);
      const copies = planContainerCopies(call, source, from, full);
      const config: GuestConfig = {
        ...clonedConfig(cluster, source, from, copies),
        ...(params.hostname && { hostname: params.hostname }),
        ...(params.description && { description: params.description }),
        lock: 'create',
      };
      source.config.lock = 'disk';
      const clone = registerClone(cluster, source, params.newid, config);
      return cluster.tasks.start({
        node,
        type: 'vzclone',
        id: vmid,
        user: caller.id,
        async run(worker) {
          try {
            if (cluster.version === 9) worker.log(`creating a clone of container ${vmid} with ID ${clone.vmid}`);
            await copyDisks(cluster, source, clone, config, copies, worker);
            finish(call, clone);
          } finally {
            delete source.config.lock;
          }
        },
        abandon() {
          delete source.config.lock;
          cluster.guests.delete(clone.vmid);
        },
      }).upid;
    });
  },
});

export const cloneRoutes: Route[] = [vmClone, containerClone];
