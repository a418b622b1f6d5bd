import type { Context } from '../../../cluster/context.ts';
import { label, supports } from '../../../cluster/guest.ts';
import { requirePrivileges } from '../../../cluster/permissions.ts';
import { Bridges } from '../../../cluster/placement/bridges.ts';
import { copiesOffline, tiesOf } from '../../../cluster/placement/obstacles.ts';
import { type Site, spaceOfDisks, spaceShortages } from '../../../cluster/placement/room.ts';
import { holdsImageFiles, preferredFormat } from '../../../cluster/storage/formats.ts';
import { checkStorage, DISK_CONTENT, readStorages, storageNamed } from '../../../cluster/storage/storage.ts';
import { Failure } from '../../../core/errors.ts';
import { joinFirst } from '../../../core/text.ts';
import type { Storage } from '../../../pve/api/node-storage.ts';
import type { Disk } from '../../../pve/guest-config.ts';
import { PRIVILEGES } from './privileges.ts';
import { refuseImpossibleCopy, type Source, storagesOf } from './source.ts';

export interface RouteOptions {
  /** Absent when the clone stays on the source's node. */
  target?: string;
  storage?: string;
  full?: boolean;
}

/** How the clone gets to where it is wanted. */
export interface Route {
  linked: boolean;
  /** The storage named in the clone request. */
  storage?: string;
  /** The format of a VM's disks on that storage. Without it, each keeps its own. */
  format?: string;
  /** Present when the clone is made beside its source and then moved. */
  migration?: { storage?: string };
}

interface RouteFacts {
  source: Source;
  /** The disks that get a volume of their own. */
  copied: Disk[];
  here: Storage[];
  there: Storage[];
  targetNode: string;
}

export async function chooseRoute(context: Context, source: Source, options: RouteOptions): Promise<Route> {
  const { guest, disks } = source;
  const { target, storage } = options;
  const copied = disks.filter((disk) => disk.role !== 'cdrom');
  const [here, elsewhere] = await Promise.all([
    readStorages(context, guest.node),
    target ? readStorages(context, target) : undefined,
  ]);
  const facts = { source, copied, here, there: elsewhere ?? here, targetNode: target ?? guest.node };
  const destinations = storage ? [storage] : storagesOf(copied);
  for (const name of destinations)
    await checkStorage(context, { node: facts.targetNode, storages: facts.there }, name, guest.type);
  if (target) await checkBridges(context, source, target);

  // Proxmox clones a VM directly to another node only if its old and new storages are all shared. For a container, only
  // the new ones must be.
  const involved = guest.type === 'vm' ? [...storagesOf(disks), ...destinations] : destinations;
  const local = target ? [...new Set(involved)].filter((name) => !storageNamed(here, name)?.shared) : [];
  const linked = await chooseLinked(context, source, options, local);
  if (!linked) {
    await refuseImpossibleCopy(context, source);
  }
  refuseLackOfSpace(
    { node: facts.targetNode, storages: facts.there },
    spaceOfClone(source, linked, linked ? undefined : storage),
  );
  const to = storageNamed(here, storage);
  const format = guest.type === 'vm' ? preferredFormat(to) : undefined;
  if (local.length === 0) return linked ? { linked } : { linked, storage, format };

  refuseUnmovable(facts);
  context.warn(
    `${joinFirst(local)} is not shared, so the clone is made in full on ${guest.node} and then migrated to ${target}.`,
  );
  const isUsableHere = !storage || (storageNamed(here, storage)?.active ?? false);
  refuseLackOfSpace(
    { node: guest.node, storages: here },
    spaceOfClone(source, false, isUsableHere ? storage : undefined),
  );
  if (isUsableHere)
    // A migration carries qcow2 only between file storages.
    return { linked, storage, format: to?.shared || holdsImageFiles(to) ? format : undefined, migration: {} };
  refuseConversion(facts, storage);
  for (const name of storagesOf(copied))
    await requirePrivileges(context, [`/storage/${name}`], PRIVILEGES.main.storage);
  return { linked, migration: { storage } };
}

async function checkBridges(context: Context, { guest, config }: Source, target: string): Promise<void> {
  const { obstacles, doubts } = await new Bridges(context).judge(config, guest.node, target);
  if (obstacles.length > 0)
    throw new Failure('conflict', `a clone of ${label(guest)} could not start: ${obstacles.join('. Also, ')}.`);
  for (const { text, unchecked } of doubts) context.warn(text, unchecked);
}

async function chooseLinked(
  context: Context,
  source: Source,
  { full, storage, target }: RouteOptions,
  local: string[],
): Promise<boolean> {
  const { guest, snapname, disks } = source;
  if (full) return false;
  const obstacle = async (): Promise<string | undefined> => {
    // Some storages link from a snapshot. That ties the clone to a live guest, so it has to be asked for.
    if (!guest.template && !(snapname && full === false)) return `${label(guest)} is not a template`;
    if (storage && storagesOf(disks.filter((disk) => disk.role === 'data')).join() !== storage)
      return `a linked clone cannot move to storage ${storage}`;
    if (local.length > 0) return `a linked clone cannot leave the local storage ${joinFirst(local)} for ${target}`;
    return (await supports(context, guest, 'clone', snapname))
      ? undefined
      : `${joinFirst(storagesOf(disks))} cannot hold linked clones of it`;
  };
  const why = await obstacle();
  if (why === undefined) return true;
  if (full === false)
    throw new Failure('invalid_input', `a linked clone is not possible: ${why}. Omit full, or set it to true.`);
  if (local.length === 0) context.warn(`the clone is a full copy and not a linked one, since ${why}.`);
  return false;
}

/** A linked clone starts empty, but still needs a storage that is not full. */
export function spaceOfClone({ disks }: Source, linked: boolean, storage: string | undefined): Map<string, number> {
  const copied = disks.filter(({ role }) => role === 'data' || role === 'cloudinit');
  return spaceOfDisks(linked ? copied.map((disk) => ({ ...disk, bytes: 0 })) : copied, storage);
}

function refuseLackOfSpace(site: Site, space: Map<string, number>): void {
  const lack = spaceShortages(site, space).find(({ kind }) => kind === 'allocation');
  if (lack)
    throw new Failure('conflict', `the clone cannot be made: ${lack.text}. Give another storage, or free space.`);
}

function refuseUnmovable({ source: { guest, config, disks }, here, targetNode }: RouteFacts): void {
  const ties = tiesOf(config, disks, here);
  if (ties.length === 0) return;
  throw new Failure(
    'invalid_input',
    `a clone of ${label(guest)} cannot move to ${targetNode}: ${joinFirst(ties)} exists only on ${guest.node}. Omit target, or remove that from the source.`,
  );
}

function refuseConversion({ source, copied, here, there, targetNode }: RouteFacts, storage: string): void {
  const to = storageNamed(there, storage)?.type ?? '';
  const stuck = copied.find((disk) => {
    const from = storageNamed(here, disk.storage);
    return from?.shared || !copiesOffline(disk, from?.type, to);
  });
  if (!stuck) return;
  const reachable = there.filter(
    (other) => other.content.includes(DISK_CONTENT[source.guest.type]) && storageNamed(here, other.storage),
  );
  throw new Failure(
    'invalid_input',
    `Proxmox cannot migrate a stopped clone from ${stuck.storage} to ${storage} on ${targetNode}. Give a storage that both nodes have: ${joinFirst(reachable.map((other) => other.storage)) || 'there is none'}.`,
  );
}
