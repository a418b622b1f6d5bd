import { Failure } from '../../core/errors.ts';
import { joinFirst, noSuch } from '../../core/text.ts';
import { getStorageDefinitions, type StorageDefinition } from '../../pve/api/storage.ts';
import { type ContentRow, getStorageContent } from '../../pve/api/storage-content.ts';
import { AUDIT, grantLine, listsVolumes, type Privilege, USE } from '../../pve/privileges.ts';
import type { Context } from '../context.ts';
import { fromNode, nodesOf, warnIfHidden, warnOfGaps } from '../gaps.ts';
import type { Inventory } from '../inventory.ts';
import { SLOW_READ_MS } from '../node-watch.ts';
import { guestPrivileges, privilegesOn } from '../permissions.ts';
import { dateBackups } from './backup-dates.ts';

export interface StorageScope {
  inventory: Inventory;
  node?: string;
  storage?: string;
}

export interface DefinedStorage extends Omit<StorageDefinition, 'only'> {
  /** The nodes in scope that it is meant for. */
  nodes: string[];
}

/** Reads the cluster's configuration, so the answer includes the storages of a dead node. */
export async function readDefinedStorages(
  context: Context,
  scope: StorageScope,
): Promise<{ storages: DefinedStorage[]; mayBeMore: boolean }> {
  const [rows, mayBeMore] = await Promise.all([
    getStorageDefinitions(context.api),
    warnIfHidden(context, 'storages', scope.storage ? `/storage/${scope.storage}` : '/storage', [
      AUDIT.storage,
      USE.storage,
    ]),
  ]);
  const names = rows.map(({ storage }) => storage).sort();
  if (scope.storage && !names.includes(scope.storage) && !mayBeMore) {
    throw new Failure('not_found', noSuch('storage', scope.storage, names));
  }
  const wanted = rows.filter(({ storage }) => !scope.storage || storage === scope.storage);
  return { storages: definedOn(nodesOf(scope), wanted), mayBeMore };
}

/** The storages that are meant for any of these nodes, by name. */
export function definedOn(nodes: readonly string[], definitions: readonly StorageDefinition[]): DefinedStorage[] {
  return definitions
    .map(({ only, ...storage }) => ({ ...storage, nodes: nodes.filter((node) => only?.includes(node) ?? true) }))
    .filter((storage) => storage.nodes.length > 0)
    .sort((a, b) => a.storage.localeCompare(b.storage));
}

export function canHold({ disabled, content }: DefinedStorage, contents: readonly string[]): boolean {
  return !disabled && content.some((type) => contents.includes(type));
}

/** Where volumes are kept. A shared storage has no `node`. */
export interface VolumeLocation {
  storage: string;
  node?: string;
}

/** A backup's `ctime` is when it was made, and absent if that is not known. */
export type Volume = ContentRow & VolumeLocation & { listedBy: string };

export interface VolumeSurvey {
  volumes: Volume[];
  /** The storages that can hold such volumes. */
  storages: DefinedStorage[];
  /** These could not be listed, and have been warned of. */
  unread: VolumeLocation[];
  /** The login may not see every storage. */
  mayBeMore: boolean;
}

export function nameLocation({ storage, node }: VolumeLocation): string {
  return node ? `${storage} on ${node}` : storage;
}

/** The volumes of these content types in scope. It warns of the storages that are hidden or cannot be listed. */
export async function readVolumes(
  context: Context,
  scope: StorageScope,
  what: string,
  contents: readonly string[],
): Promise<VolumeSurvey> {
  const defined = await readDefinedStorages(context, scope);
  const storages = defined.storages.filter((storage) => canHold(storage, contents));
  const { volumes, gaps } = await listVolumes(context, scope.inventory, storages, { contents });
  warnOfGaps(context, gaps, (locations) => `${what} unknown in ${joinFirst(locations.map(nameLocation).sort())}`);
  return { volumes, storages, unread: [...gaps.keys()], mayBeMore: defined.mayBeMore };
}

/** Lists a local storage on each of its nodes, and a shared one once, by the first of its nodes that can. */
export async function listVolumes(
  context: Context,
  inventory: Inventory,
  storages: readonly DefinedStorage[],
  { contents, vmid, withinMs = SLOW_READ_MS }: { contents: readonly string[]; vmid?: number; withinMs?: number },
): Promise<{ volumes: Volume[]; gaps: Map<VolumeLocation, Failure> }> {
  const gaps = new Map<VolumeLocation, Failure>();

  const list = async (location: VolumeLocation, { storage, content, nodes }: DefinedStorage): Promise<Volume[]> => {
    const types = content.filter((type) => contents.includes(type));
    const filters = types.length > 1 && types.length === content.length ? [undefined] : types;
    const began = context.clock.now();
    for (const node of location.node ? [location.node] : nodes) {
      const listed = await fromNode(inventory, node, () =>
        Promise.all(
          filters.map((type) => getStorageContent(context.api, { node, storage, content: type, vmid }, withinMs)),
        ),
      );
      if (!(listed instanceof Failure)) {
        gaps.delete(location);
        const rows = contents.includes('backup') ? await dateBackups(context, node, listed.flat()) : listed.flat();
        const distinct = new Map(rows.map((row) => [row.volid, { ...row, ...location, listedBy: node }]));
        return [...distinct.values()].sort((a, b) => (a.volid < b.volid ? -1 : 1));
      }
      gaps.set(location, listed);
      // A storage that hangs would hang on the next node too.
      if (context.clock.now() - began >= withinMs) break;
    }
    return [];
  };

  const lists = await Promise.all(
    storages.flatMap((definition) => {
      const { storage, shared, type, nodes } = definition;
      // Every node sees the same ESXi host, whether or not its storage is marked as shared.
      return (shared || type === 'esxi' ? [{ storage }] : nodes.map((node) => ({ storage, node }))).map((location) =>
        list(location, definition),
      );
    }),
  );
  return { volumes: lists.flat(), gaps };
}

/** Warns of the storages on which Proxmox hides this kind of volume, and tells for each guest whether its own are shown. */
export async function checkVisibility(
  context: Context,
  { inventory, storages }: { inventory: Inventory; storages: readonly DefinedStorage[] },
  what: string,
  needs: { onStorage: Privilege; onGuest: Privilege },
): Promise<(vmid: number) => boolean> {
  const [holds, onAllGuests, held] = await Promise.all([
    guestPrivileges(context),
    privilegesOn(context, '/vms'),
    Promise.all(storages.map(({ storage }) => privilegesOn(context, `/storage/${storage}`))),
  ]);
  const hidingIf = (onGuest: boolean): DefinedStorage[] =>
    storages.filter((_, index) => !listsVolumes(held[index], needs.onStorage, onGuest));
  const showsAllGuests =
    onAllGuests.has(needs.onGuest) && inventory.guests.every(({ vmid }) => holds(vmid, needs.onGuest));
  const hiding = hidingIf(showsAllGuests);
  if (hiding.length > 0) {
    const { login } = context.api;
    const grants = [
      ...(hidingIf(true).length > 0 ? [grantLine(login, '/storage', needs.onStorage)] : []),
      ...(showsAllGuests ? [] : [grantLine(login, '/vms', needs.onGuest)]),
    ];
    context.warn(
      `${what} on ${joinFirst(hiding.map(({ storage }) => storage))} are hidden from ${login} without ${needs.onStorage} and ${needs.onGuest}. To show them: ${grants.join('; ')}`,
    );
  }
  return (vmid) => hidingIf(holds(vmid, needs.onGuest)).length === 0;
}
