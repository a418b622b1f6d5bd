import { findParam, flag, integer, type Params, type Parsed, text } from '../api/params.ts';
import { type Call, onGuest, type Route, route } from '../api/route.ts';
import { fail, rejectParams } from '../errors.ts';
import { percentDecode } from '../http/decode.ts';
import type { Cluster } from '../model/cluster.ts';
import { type Change, changeConfig } from '../model/config-change.ts';
import {
  checkDigest,
  checkUnlocked,
  checkUnprotected,
  configWithPending,
  type GuestKind,
  type SimGuest,
} from '../model/guest.ts';
import { guestLock, type Waiter } from '../model/locks.ts';
import { NIC_KEY, parseNic, printNic } from '../model/network.ts';
import { GIB, printSize, splitList } from '../model/property-string.ts';
import { checkEnabled } from '../model/storage.ts';
import { DISK_KEY, newVolumeId, parseDisk, printDisk, volumesOf } from '../model/volumes.ts';
import { CONFIG_KEYS } from './config-keys.ts';
import { checkMayChange } from './config-rights.ts';

const SSH_KEY = /^(?:.*\s)?(?:ssh|ecdsa|sk)-\S+ AAAA[A-Za-z0-9+/]+=*(?:\s.*)?$/;

const CONTROLS = {
  delete: text({ format: 'pve-configid-list' }),
  revert: text({ format: 'pve-configid-list' }),
  digest: text({ maxLength: 40 }),
};
const VM_CONTROLS = { ...CONTROLS, force: flag({ requires: 'delete' }), skiplock: flag() };

type UpdateCall = Call<Parsed<typeof CONTROLS> & { force?: boolean; skiplock?: boolean }>;

/** What the request asks for, refused here if it contradicts itself. */
function requestedChanges({ cluster, caller, params }: UpdateCall, kind: GuestKind): Map<string, Change> {
  const isKey = (key: string) => findParam(CONFIG_KEYS[kind], key, cluster.version) !== undefined;
  const changes = new Map<string, Change>();
  caller.needRootFor(params, 'skiplock');
  for (const [key, value] of Object.entries<unknown>(params)) {
    if (!isKey(key)) continue;
    if (value === undefined) fail(`unable to parse value of '${key}' - got undefined value`);
    changes.set(key, typeof value === 'string' ? value : Number(value));
  }
  if (!changes.size && !params.delete && !params.revert) fail('no options specified');
  for (const list of ['revert', 'delete'] as const) {
    for (const key of splitList(params[list])) {
      if (!isKey(key)) rejectParams({ [list]: `unknown option '${key}'` });
      if ((changes.get(key) ?? null) !== null) {
        rejectParams({ [list]: `you can't use '-${key}' and -${list} ${key}' at the same time` });
      }
      if (list === 'delete') changes.set(key, null);
    }
  }
  const sshKeys = percentDecode(String(changes.get('sshkeys') ?? '')).split('\n');
  if (sshKeys.some((line) => /^\s*[^\s#]/.test(line) && !SSH_KEY.test(line))) fail('SSH public key validation error');
  return changes;
}

function checkAllowed({ cluster, caller, params }: UpdateCall, guest: SimGuest, changes: Map<string, Change>): void {
  checkDigest(guest, params.digest);
  for (const [key, change] of changes) checkMayChange(caller, guest, key, change);
  if (!params.skiplock) checkUnlocked(guest);
  cluster.checkQuorum();
  for (const [key, change] of changes) {
    const old = guest.config[key];
    const dataDisk = DISK_KEY.test(key) && old !== undefined && parseDisk(key, old).role !== 'cdrom';
    if (guest.kind === 'qemu') {
      if (!dataDisk || change !== null) continue;
      checkUnprotected(
        guest,
        key.startsWith('unused') ? `can't remove unused disk '${old}'` : `can't remove drive '${key}'`,
      );
    } else if (key === 'unprivileged') {
      fail(`unable to modify read-only option: '${key}'`);
    } else if (change === null && ['memory', 'rootfs', 'ostype'].includes(key)) {
      fail(`unable to delete required option '${key}'`);
    } else if (DISK_KEY.test(key)) {
      checkUnprotected(guest, `can't ${change === null ? 'remove' : 'update'} CT ${guest.vmid} drive '${key}'`);
    }
  }
}

/** The value as Proxmox stores it. `STORAGE:GIB` allocates a volume. */
async function stored(cluster: Cluster, guest: SimGuest, key: string, value: Change, waiter: Waiter): Promise<Change> {
  if (typeof value !== 'string') return value;
  if (key === 'tags') return [...new Set(splitList(value.toLowerCase()))].sort().join(';') || null;
  if (key === 'description') return value.trimEnd() || null;
  if (NIC_KEY.test(key)) {
    const nic = parseNic(guest.kind, value);
    return printNic(guest.kind, nic, nic.mac ?? cluster.random.mac());
  }
  if (!DISK_KEY.test(key)) return value;

  const { volid, storage: storageId, role, options } = parseDisk(key, value);
  if (!storageId) return printDisk(volid, options);
  const storage = checkEnabled(cluster.storage(storageId), guest.node);
  const config = configWithPending(guest);
  const wanted = /:(\d+(?:\.\d+)?|cloudinit)$/.exec(volid)?.[1];
  if (!wanted) {
    const size = volumesOf(config).find((disk) => disk.volid === volid)?.size || guest.detachedSizes[volid];
    return printDisk(volid, size && role === 'disk' ? { ...options, size: printSize(size) } : options);
  }
  if (options['import-from']) fail('the simulator does not emulate import-from');
  if (guest.kind === 'qemu' && !storage.content.includes('images')) {
    rejectParams({ storage: `storage '${storageId}' does not support vm images` });
  }
  if (guest.kind === 'lxc' && !storage.content.includes('rootdir')) {
    rejectParams({ storage: `storage '${storageId}' does not support container directories` });
  }
  await cluster.allocate(storage, guest.node, waiter);
  const cloudinit = role === 'cloudinit';
  const { format = cloudinit ? 'qcow2' : 'raw', ...kept } = options;
  const fresh = newVolumeId(storage, { ...guest, config, cloudinit, format });
  return printDisk(
    fresh,
    cloudinit ? { ...kept, media: 'cdrom' } : { ...kept, size: printSize(Math.round(Number(wanted) * GIB)) },
  );
}

/** Checks under the guest's file lock, then hands the work to `perform`. */
function update(
  call: UpdateCall,
  kind: GuestKind,
  perform: (work: (waiter: Waiter) => Promise<void>) => unknown,
): unknown {
  const { cluster, node, vmid, params } = call;
  const ref = { kind, node, vmid };
  const changes = requestedChanges(call, kind);
  return cluster.locks.hold(guestLock(ref), cluster, () => {
    const guest = cluster.guest(ref);
    checkAllowed(call, guest, changes);
    return perform(async (waiter) => {
      for (const key of splitList(params.revert)) delete guest.pending[key];
      for (const [key, value] of changes) {
        changeConfig(guest, key, await stored(cluster, guest, key, value, waiter), value === null && params.force);
      }
    });
  });
}

const privileges = (names: string) => onGuest(...names.split(' ').map((name) => `VM.Config.${name}`));
const mayConfigureVm = privileges('Disk CDROM CPU Memory Network HWType Options Cloudinit');
const withKeys = <P extends Params>(kind: GuestKind, controls: P): P => ({ ...CONFIG_KEYS[kind], ...controls });

export const configUpdateRoutes: Route[] = [
  route({
    method: 'PUT',
    path: '/nodes/{node}/lxc/{vmid}/config',
    params: withKeys('lxc', CONTROLS),
    permission: privileges('Disk CPU Memory Network Options'),
    handle: (call) => update(call, 'lxc', (work) => work(call.cluster)),
  }),
  route({
    method: 'PUT',
    path: '/nodes/{node}/qemu/{vmid}/config',
    params: withKeys('qemu', VM_CONTROLS),
    permission: mayConfigureVm,
    handle: (call) => update(call, 'qemu', (work) => work(call.cluster)),
  }),
  route({
    method: 'POST',
    path: '/nodes/{node}/qemu/{vmid}/config',
    params: withKeys('qemu', { ...VM_CONTROLS, background_delay: integer({ minimum: 1, maximum: 30 }) }),
    permission: mayConfigureVm,
    handle: (call) =>
      update(call, 'qemu', async (work) => {
        const { cluster, caller, node, vmid, params } = call;
        const task = cluster.tasks.start({ node, type: 'qmconfig', id: vmid, user: caller.id, run: work });
        if (!params.background_delay) return task.upid;
        await Promise.race([cluster.tasks.ended(task), cluster.sleep(params.background_delay * 1000)]);
        if (task.exitStatus === undefined) return task.upid;
        return /^(OK$|WARNINGS)/.test(task.exitStatus) ? null : fail(`failed to update VM ${vmid}: ${task.exitStatus}`);
      }),
  }),
];
