import { describeDuration } from '../common/clock.ts';
import { fail, messageOf } from '../common/errors.ts';
import type { Cluster, GuestRef } from './cluster.ts';
import { checkUnlocked, type GuestKind, isRunning, label, type SimGuest } from './guest.ts';
import { loadOf, moveLoad } from './load.ts';
import { guestLock } from './locks.ts';
import { entriesOn, mappingUses } from './mappings.ts';
import { askToPowerOff, missingOnNode, powerOn } from './power.ts';
import { describeSize, splitList } from './property-string.ts';
import { checkJobStays, checkLiveTarget, isReplicated, moveJobs } from './replication.ts';
import { reportOn } from './status-cycle.ts';
import { checkEnabled, type SimStorage } from './storage.ts';
import type { Worker } from './tasks.ts';
import { usageOf } from './usage.ts';
import {
  asBase,
  baseOf,
  type Disk,
  disksOf,
  formatOf,
  hasLinkedClones,
  isBase,
  newVolumeId,
  printDisk,
} from './volumes.ts';

const PROGRESS_STEPS = 4;
const RESTART_SHUTDOWN_SECONDS = 180;

/** Target storage by source storage; the key `''` stands for every other source. */
export type StorageMap = Map<string, string>;

export interface MigrationOptions {
  target: string;
  online?: boolean;
  restart?: boolean;
  withLocalDisks?: boolean;
  force?: boolean;
  storageMap?: StorageMap;
  timeout?: number;
}

interface Move {
  disk: ReturnType<typeof heldDisks>[number];
  from: SimStorage;
  to: SimStorage;
}

type Log = (line: string) => void;

export function migrationTaskType(kind: GuestKind): string {
  return kind === 'qemu' ? 'qmigrate' : 'vzmigrate';
}

/** The settings that tie a VM to its node. Mapped devices are not among them. */
export function localDevices(guest: SimGuest): string[] {
  const { config } = guest;
  const keys = Object.keys(config);
  const holdState = [
    ...keys.filter((key) => key === 'amd-sev' || key === 'intel-tdx'),
    ...(keys.some((key) => key.startsWith('virtiofs')) ? ['virtiofs'] : []),
  ];
  const devices = keys.filter(
    (key) =>
      /^((hostpci|usb|serial|parallel)\d+|ivshmem)$/.test(key) && !/mapping=|spice|^socket$/.test(`${config[key]}`),
  );
  return [...(isRunning(guest) ? holdState : []), ...devices];
}

/** A VM's mapped devices and directories, by key. */
export function mappedResources(
  { mappings }: Cluster,
  { config }: SimGuest,
): Record<string, { name: string; 'live-migration'?: number }> {
  return Object.fromEntries(
    mappingUses(config).map(({ key, kind, id }) => [
      key,
      { name: id, ...(mappings[kind].get(id)?.['live-migration-capable'] && { 'live-migration': 1 }) },
    ]),
  );
}

export function missingMappings({ mappings }: Cluster, { config }: SimGuest, node: string): string[] {
  return mappingUses(config).flatMap(({ key, kind, id }) =>
    entriesOn(mappings[kind].get(id), node).length ? [] : key,
  );
}

export function sharesClipboardLive(guest: SimGuest): boolean {
  return isRunning(guest) && /clipboard=vnc/.test(`${guest.config.vga}`);
}

function checkDevices(cluster: Cluster, guest: SimGuest, target: string): void {
  const devices = localDevices(guest);
  if (devices.length) fail(`can't migrate VM which uses local devices: ${devices.join(', ')}`);
  const missing = missingMappings(cluster, guest, target);
  if (missing.length) fail(`can't migrate to '${target}': missing mapped devices ${missing.join(', ')}`);
  const notLive = Object.entries(mappedResources(cluster, guest)).flatMap(([key, device]) =>
    device['live-migration'] ? [] : `${key}:${device.name}`,
  );
  if (isRunning(guest) && notLive.length)
    fail(`can't live migrate running VM which uses following mapped devices: ${notLive.join(', ')}`);
  if (sharesClipboardLive(guest)) fail("VMs with 'clipboard' set to 'vnc' are not live migratable!");
}

/** The volumes of the config, then those that only snapshots hold, each with the snapshots that name it. */
export function heldDisks({ config, snapshots }: SimGuest): (Disk & { inConfig: boolean; snapshots: string[] })[] {
  const current = disksOf(config);
  const all = [...current, ...snapshots.flatMap((snapshot) => disksOf(snapshot.config))];
  return all
    .filter((disk) => current.includes(disk) || all.find(({ volid }) => volid === disk.volid) === disk)
    .map((disk) => ({
      ...disk,
      inConfig: current.includes(disk),
      snapshots: snapshots
        .filter((snapshot) => disksOf(snapshot.config).some(({ volid }) => volid === disk.volid))
        .map(({ name }) => name),
    }));
}

/** Reads one storage, `source:target` pairs, or `1` for the same names. */
export function parseStorageMap(text: string | undefined): StorageMap {
  const pairs = splitList(text)
    .filter((entry) => entry !== '1')
    .map((entry): [string, string] => {
      const [first = '', second] = entry.split(':');
      return second === undefined ? ['', first] : [first, second];
    });
  return new Map(pairs);
}

/** The exit status only ever says `migration aborted`; the reason is in the log. */
export async function migrate(
  cluster: Cluster,
  ref: GuestRef,
  worker: Worker,
  options: MigrationOptions,
): Promise<void> {
  const startedAt = cluster.now();
  const log: Log = (line) =>
    worker.log(`${new Date(cluster.now()).toISOString().slice(0, 19).replace('T', ' ')} ${line}`);
  const duration = () => describeDuration(cluster.now() - startedAt);
  let problem: string | undefined;
  try {
    problem = await cluster.locks.hold(guestLock(ref), worker, () =>
      transfer(cluster, cluster.guest(ref), worker, log, options),
    );
  } catch (error) {
    log(`ERROR: migration aborted (duration ${duration()}): ${messageOf(error)}`);
    fail('migration aborted');
  }
  if (problem) {
    log(`ERROR: ${problem}`);
    log(`ERROR: migration finished with problems (duration ${duration()})`);
    fail('migration problems');
  }
  log(`migration finished successfully (duration ${duration()})`);
}

/** Returns the reason if the guest did not start on the target. A VM then stays; a container has already moved. */
async function transfer(
  cluster: Cluster,
  guest: SimGuest,
  worker: Worker,
  log: Log,
  options: MigrationOptions,
): Promise<string | undefined> {
  const target = cluster.node(options.target);
  const restarts = guest.kind === 'lxc' && isRunning(guest);
  checkUnlocked(guest);
  if (restarts && options.online) fail('lxc live migration is currently not implemented');
  if (restarts && !options.restart) fail('running container can only be migrated in restart mode');
  checkJobStays(cluster, guest, target.name);
  if (isRunning(guest) && !restarts && !options.force) checkLiveTarget(cluster, guest, target.name);
  checkDevices(cluster, guest, target.name);
  const moves = planMoves(cluster, guest, options);
  if (!target.online) fail("Can't connect to destination address using public key");
  const lack = isRunning(guest) ? missingOnNode(cluster, guest, target.name) : undefined;
  if (lack && !restarts) return lack;

  const load = loadOf(cluster, guest);
  if (restarts) {
    log(`shutdown CT ${guest.vmid}`);
    await askToPowerOff(cluster, guest, worker, {
      timeout: options.timeout ?? RESTART_SHUTDOWN_SECONDS,
      forceStop: true,
    });
  }
  log(`starting migration of ${label(guest.kind)} ${guest.vmid} to node '${target.name}' (${target.ip})`);
  guest.config.lock = 'migrate';
  try {
    checkMovable(cluster, guest, moves, log, options);
    for (const move of moves) await allocateOnTarget(cluster, guest, move, worker, target.name);
    await copy(cluster, guest, worker, log);
    for (const move of moves) if (move.disk.inConfig) renameVolume(guest, move, log);
    moveJobs(cluster, guest, target.name);
    moveLoad(load, cluster.node(guest.node), target, cluster.now());
    guest.node = target.name;
    guest.boot.qemu = undefined;
  } finally {
    delete guest.config.lock;
    if (restarts) {
      log(`start container on ${guest.node === target.name ? 'target' : 'source'} node`);
      await cluster.sleep(cluster.timings.start);
      if (!lack || guest.node !== target.name) powerOn(cluster, guest);
    }
  }
  return lack;
}

function planMoves(cluster: Cluster, guest: SimGuest, { target, storageMap }: MigrationOptions): Move[] {
  const content = guest.kind === 'qemu' ? 'images' : 'rootdir';
  return heldDisks(guest).flatMap((disk) => {
    if (!disk.storage) {
      const pinned = guest.kind === 'lxc' && disk.options.shared !== '1';
      return pinned ? fail(`cannot migrate local bind mount point '${disk.key}'`) : [];
    }
    const from = cluster.storage(disk.storage);
    const mapped = from.shared ? undefined : (storageMap?.get(from.id) ?? storageMap?.get(''));
    const to = checkEnabled(cluster.storage(mapped ?? from.id), target);
    if (disk.role !== 'cdrom' && !to.content.includes(content)) {
      fail(`${disk.volid}: content type '${content}' is not available on storage '${to.id}'`);
    }
    return from.shared ? [] : [{ disk, from, to }];
  });
}

function checkMovable(cluster: Cluster, guest: SimGuest, moves: Move[], log: Log, options: MigrationOptions): void {
  const vm = guest.kind === 'qemu';
  const scanning = vm ? 'Problem found while scanning volumes - ' : '';
  let blocked = false;
  for (const move of moves) {
    const { volid } = move.disk;
    const obstacle = obstacleTo(cluster, guest, move, options);
    blocked ||= obstacle !== undefined;
    if (obstacle) log(`can't migrate local ${vm ? 'disk' : 'volume'} '${volid}': ${obstacle}`);
    else log(vm ? `found local disk '${volid}' (attached)` : `found local volume '${volid}' (in current VM config)`);
  }
  if (blocked) {
    const reason = `${scanning}can't migrate ${label(guest.kind)} - check log`;
    log(`ERROR: ${reason}`);
    fail(reason);
  }
  for (const { disk } of moves) {
    const base = baseOf(disk.volid)?.replace(/^\d+\//, '');
    if (base) fail(`${scanning}can't migrate '${disk.volid}' as it's a clone of '${base}'`);
  }
}

function obstacleTo(
  cluster: Cluster,
  guest: SimGuest,
  { disk, from }: Move,
  options: MigrationOptions,
): string | undefined {
  const live = isRunning(guest);
  const base = baseOf(disk.volid);
  if (disk.role === 'cdrom') return 'local cdrom image';
  if (disk.role !== 'disk') return undefined;
  if (live && !options.withLocalDisks) return "can't live migrate attached local disks without with-local-disks option";
  if (disk.snapshots.length) {
    if (live && !isReplicated(cluster, guest, disk, options.target))
      return 'online storage migration not possible if non-replicated snapshot exists';
    const keepsThem = formatOf(disk.volid) === 'qcow2' ? !from.volumeChain : /^(zfspool|btrfs)$/.test(from.type);
    if (!keepsThem) return 'non-migratable snapshot exists';
  }
  if (base && guest.kind === 'lxc') return `clone of '${base}'`;
  return hasLinkedClones(disk.volid, cluster.guests.values()) ? 'referenced by linked clone(s)' : undefined;
}

async function allocateOnTarget(
  cluster: Cluster,
  guest: SimGuest,
  move: Move,
  worker: Worker,
  node: string,
): Promise<void> {
  const { disk, from, to } = move;
  try {
    // QEMU mirrors a running disk to anything. An offline copy needs a stream format that both storages know.
    const mirrored = isRunning(guest) && disk.role === 'disk';
    if (!mirrored && (from.type === 'zfspool') !== (to.type === 'zfspool')) {
      fail(`cannot migrate from storage type '${from.type}' to '${to.type}'`);
    }
    await cluster.allocate(to, node, worker);
  } catch (error) {
    fail(`storage migration for '${disk.volid}' to storage '${to.id}' failed - ${messageOf(error)}`);
  }
}

async function copy(cluster: Cluster, guest: SimGuest, worker: Worker, log: Log): Promise<void> {
  const { maxmem } = usageOf(reportOn(guest, cluster.now()), cluster.version);
  const total = cluster.timings.migrate;
  const speed = describeSize(maxmem / Math.max(1, total / 1000));
  for (let step = 1; step <= PROGRESS_STEPS; step++) {
    await worker.sleep(total / PROGRESS_STEPS);
    const sent = describeSize((maxmem * step) / PROGRESS_STEPS);
    if (isRunning(guest)) log(`migration active, transferred ${sent} of ${describeSize(maxmem)} VM-state, ${speed}/s`);
  }
}

function renameVolume(guest: SimGuest, { disk, from, to }: Move, log: Log): void {
  let volid = disk.volid;
  if (to !== from) {
    const fresh = newVolumeId(to, { ...guest, cloudinit: disk.role === 'cloudinit', format: formatOf(volid) });
    volid = isBase(volid) ? asBase(fresh) : fresh;
    guest.config[disk.key] = printDisk(volid, disk.options);
  }
  log(`volume '${disk.volid}' is '${volid}' on the target`);
}
