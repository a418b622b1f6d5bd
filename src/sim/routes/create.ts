import {
  decimal,
  findParam,
  flag,
  integer,
  type Parsed,
  required,
  storageParam,
  text,
  vmidParam,
} from '../api/params.ts';
import { type Call, type Route, route } from '../api/route.ts';
import { fail, forbid, messageOf, rejectParams, withPrefix } from '../common/errors.ts';
import { checkHoldsDisks, checkSshKeys } from '../model/config-values.ts';
import { type Creation, createContainer, createVm, restoreGuest } from '../model/create.ts';
import { checkWorkingStorage } from '../model/foreign-guest.ts';
import {
  checkUnlocked,
  checkUnprotected,
  configFile,
  type GuestConfig,
  type GuestKind,
  isRunning,
  label,
  newGuest,
  type SimGuest,
  taskType,
} from '../model/guest.ts';
import { checkVolumeAccess, contentOf } from '../model/inventory.ts';
import { startInOwnTask } from '../model/power.ts';
import { checkActive } from '../model/storage.ts';
import { DISK_KEY, parseDisk, volumesOf } from '../model/volumes.ts';
import { CONFIG_KEYS } from './config-keys.ts';
import { checkMayChange } from './config-rights.ts';

const COMMON = {
  vmid: required(vmidParam),
  pool: text({ format: 'pve-poolid' }),
  storage: storageParam,
  start: flag(),
  'ha-managed': flag({ since: 9 }),
};

type CreateCall = Call<Parsed<typeof COMMON>>;

interface Order {
  kind: GuestKind;
  given: GuestConfig;
  storage: string | undefined;
  restore: boolean;
  overwrite: boolean;
  make(creation: Creation): Promise<void>;
}

/** A bare number of GiB means the default storage. */
function givenConfig({ cluster, params }: CreateCall, kind: GuestKind, storage: string | undefined): GuestConfig {
  const config: GuestConfig = {};
  for (const [key, value] of Object.entries<unknown>(params)) {
    if (value === undefined || !findParam(CONFIG_KEYS[kind], key, cluster.version)) continue;
    config[key] = typeof value === 'string' ? value : Number(value);
    if (DISK_KEY.test(key) && /^[\d.]+(,|$)/.test(String(config[key]))) {
      config[key] = `${storage ?? fail('no storage ID specified (and no default storage)')}:${config[key]}`;
    }
  }
  return config;
}

function checkRights({ cluster, caller, node, params }: CreateCall, { kind, given, overwrite }: Order): void {
  const { vmid, pool } = params;
  const viaPool = (privilege: string) => pool !== undefined && caller.can(`/pool/${pool}`, privilege);
  cluster.checkQuorum();
  cluster.checkPool(pool);
  if (params.storage) caller.need(`/storage/${params.storage}`, 'Datastore.AllocateSpace');
  if (params['ha-managed']) caller.need('/', 'Sys.Console');
  if (params.start && kind === 'qemu' && cluster.version === 9 && !viaPool('VM.PowerMgmt'))
    caller.need(`/vms/${vmid}`, 'VM.PowerMgmt');
  const restoresOwn = overwrite && cluster.findGuest({ kind, node, vmid }) && caller.can(`/vms/${vmid}`, 'VM.Backup');
  if (!caller.can(`/vms/${vmid}`, 'VM.Allocate') && !viaPool('VM.Allocate') && !restoresOwn) forbid();
  const { unprivileged = 0, ...keys } = given;
  const draft = newGuest(vmid, kind, node, { unprivileged }, 0);
  for (const [key, value] of Object.entries(keys)) checkMayChange(caller, draft, key, value, pool);
  for (const { storage } of volumesOf(given)) checkHoldsDisks(cluster.storage(storage), kind);
}

function checkSource({ caller, params }: CreateCall, volid: string, content: string): void {
  if (!volid.startsWith('/') && contentOf(volid) !== content) {
    fail(`unable to use volume ${volid} - content type needs to be '${content}'`);
  }
  checkVolumeAccess(caller, volid, params.vmid);
}

function takeId(call: CreateCall, { kind, overwrite }: Order): SimGuest {
  const { cluster, node } = call;
  const { vmid } = call.params;
  if (!overwrite) cluster.checkIdFree(vmid);
  const guest = cluster.findGuest({ kind, node, vmid }) ?? newGuest(vmid, kind, node, {}, cluster.now());
  if (guest !== (cluster.guests.get(vmid) ?? guest)) {
    fail(`close (rename) atomic file '/etc/pve/${configFile(kind, node, vmid)}' failed: File exists`);
  }
  checkUnlocked(guest);
  guest.config.lock = 'create';
  cluster.guests.set(vmid, guest);
  return guest;
}

function begin(call: CreateCall, order: Order): string {
  const { cluster, caller, node, params } = call;
  const { kind, given, storage, restore } = order;
  const { vmid } = params;
  const action = restore ? 'restore' : 'create';
  const refusal = `unable to ${action} ${label(kind)} ${vmid}`;
  const existed = cluster.guests.has(vmid);
  const guest = withPrefix(`${refusal} - `, () => takeId(call, order));
  // A VM whose restore failed stays behind, as does a container that has not lost its disks yet.
  const giveUp = () => {
    delete guest.config.lock;
    const stays = kind === 'qemu' ? restore : existed && 'rootfs' in guest.config;
    if (!stays) cluster.guests.delete(vmid);
  };
  return cluster.tasks.start({
    node,
    type: taskType(kind, action),
    id: vmid,
    user: caller.id,
    abandon: giveUp,
    async run(worker) {
      try {
        checkUnprotected(guest, `${refusal} -`);
        if (isRunning(guest)) fail(`${refusal} - vm is running`);
        await order.make({ cluster, caller, worker, guest, given, storage });
      } catch (error) {
        giveUp();
        if (kind === 'qemu' && restore) throw error;
        fail(`${refusal} - ${messageOf(error)}`);
      }
      guest.pool = params.pool ?? guest.pool;
      if (params['ha-managed'])
        Object.assign(guest, { ha: true, haSettings: { state: params.start ? 'started' : 'stopped' } });
      if (params.start) startInOwnTask(cluster, guest, caller.id);
    },
  }).upid;
}

const vm = route({
  method: 'POST',
  path: '/nodes/{node}/qemu',
  params: {
    ...CONFIG_KEYS.qemu,
    ...COMMON,
    archive: text({ maxLength: 255 }),
    force: flag({ requires: 'archive' }),
    unique: flag({ requires: 'archive' }),
    bwlimit: integer({ minimum: 0 }),
    'import-working-storage': storageParam,
  },
  permission: 'user',
  handle(call) {
    const { archive, force = false, unique = false, storage, 'import-working-storage': working } = call.params;
    const given = givenConfig(call, 'qemu', storage);
    const make = (creation: Creation) =>
      archive ? restoreGuest(creation, archive, unique) : createVm({ ...creation, working });
    const order: Order = { kind: 'qemu', given, storage, restore: Boolean(archive), overwrite: force, make };
    const drive = archive && Object.keys(given).find((key) => DISK_KEY.test(key));
    if (drive) rejectParams({ [drive]: "option conflicts with option 'archive'" });
    checkSshKeys(given.sshkeys, true);
    checkRights(call, order);
    checkWorkingStorage(call.cluster, call.caller, given, working);
    if (archive) checkSource(call, archive, 'backup');
    return begin(call, order);
  },
});

const container = route({
  method: 'POST',
  path: '/nodes/{node}/lxc',
  params: {
    ...CONFIG_KEYS.lxc,
    ...COMMON,
    ostemplate: required(text({ maxLength: 255 })),
    restore: flag(),
    force: flag(),
    unique: flag({ requires: 'restore' }),
    password: text(),
    'ssh-public-keys': text(),
    'ignore-unpack-errors': flag(),
    bwlimit: decimal({ minimum: 0 }),
  },
  permission: 'user',
  handle(call) {
    const { cluster, caller, node, params } = call;
    const { vmid, ostemplate, restore = false, unique = false, storage = 'local' } = params;
    const given = givenConfig(call, 'lxc', storage);
    if (!restore && cluster.version === 9) {
      given.unprivileged ??= 1;
      if (!given.unprivileged) caller.need('/', 'Sys.Modify');
    }
    if (!restore && !given.unprivileged) delete given.unprivileged;
    const old = restore && params.force ? cluster.findGuest({ kind: 'lxc', node, vmid }) : undefined;
    if (!old) cluster.checkIdFree(vmid);
    else if (isRunning(old)) fail("can't overwrite running container");
    else checkUnprotected(old, `unable to restore CT ${vmid}`);
    if (params.password !== undefined && params.password.length < 5) {
      rejectParams({ password: 'value must be at least 5 characters long' });
    }
    checkSshKeys(params['ssh-public-keys'], false);
    const make = async (creation: Creation) => {
      await (restore ? restoreGuest(creation, ostemplate, unique) : createContainer(creation, ostemplate));
      const keys = params['ssh-public-keys'];
      if (keys && !restore) creation.guest.files.set('/root/.ssh/authorized_keys', Buffer.from(keys));
    };
    const order: Order = { kind: 'lxc', given, storage, restore, overwrite: Boolean(old), make };
    checkRights(call, order);
    checkSource(call, ostemplate, restore ? 'backup' : 'vztmpl');
    if (!given.rootfs && Object.keys(given).some((key) => /^mp\d/.test(key))) {
      fail("mount points configured, but 'rootfs' not set - aborting");
    }
    const root = checkActive(cluster.storage(parseDisk('rootfs', given.rootfs ?? '').storage ?? storage), node);
    checkHoldsDisks(root, 'lxc');
    caller.need(`/storage/${root.id}`, 'Datastore.AllocateSpace');
    return begin(call, order);
  },
});

export const createRoutes: Route[] = [vm, container];
