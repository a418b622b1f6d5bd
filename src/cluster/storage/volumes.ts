import * as z from 'zod';
import { Failure } from '../../core/errors.ts';
import { didYouMean, joinFirst, quote } from '../../core/text.ts';
import { grantLine } from '../../pve/privileges.ts';
import { path } from '../../pve/request.ts';
import { flag, maybe, numeric, text } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { fromNode, nodesOf, warnIfHidden, warnOfGaps } from '../gaps.ts';
import type { Inventory } from '../inventory.ts';
import { SLOW_READ_MS } from '../node-watch.ts';
import { guestPrivileges, privilegesOn } from '../permissions.ts';
import { dateBackups } from './backup-dates.ts';
import { readStorageDefinitions, type StorageDefinition } from './storage.ts';

export interface StorageScope {
  inventory: Inventory;
  node?: string;
  storage?: string;
}

export interface DefinedStorage extends Omit<StorageDefinition, 'only'> {
  /** The nodes in scope that it is meant for. */
  nodes: string[];
}

/** From the cluster's configuration, so it also tells what a dead node has. */
export async function readDefinedStorages(
  context: Context,
  scope: StorageScope,
): Promise<{ storages: DefinedStorage[]; mayBeMore: boolean }> {
  const [rows, mayBeMore] = await Promise.all([
    readStorageDefinitions(context),
    warnIfHidden(context, 'storages', scope.storage ? `/storage/${scope.storage}` : '/storage', [
      'Datastore.Audit',
      'Datastore.AllocateSpace',
    ]),
  ]);
  const names = rows.map(({ storage }) => storage).sort();
  if (scope.storage && !names.includes(scope.storage) && !mayBeMore) {
    throw new Failure(
      'not_found',
      `there is no storage ${quote(scope.storage)}; the storages are ${joinFirst(names, 32)}.${didYouMean(scope.storage, names)}`,
    );
  }
  const storages = rows
    .filter(({ storage }) => !scope.storage || storage === scope.storage)
    .map(({ only, ...storage }) => ({
      ...storage,
      nodes: nodesOf(scope).filter((node) => only?.includes(node) ?? true),
    }))
    .filter(({ nodes }) => nodes.length > 0);
  return { storages: storages.sort((a, b) => a.storage.localeCompare(b.storage)), mayBeMore };
}

const contentRows = z.array(
  z.object({
    volid: text,
    content: text,
    format: maybe(text),
    size: maybe(numeric),
    used: maybe(numeric),
    ctime: maybe(numeric),
    vmid: maybe(numeric),
    notes: maybe(text),
    protected: maybe(flag),
    verification: maybe(z.object({ state: maybe(text) })),
  }),
);

/** Where volumes are kept. A shared storage has no `node`. */
export interface VolumeLocation {
  storage: string;
  node?: string;
}

/** A backup's `ctime` is when it was made, and absent if that is not known. */
export type Volume = z.infer<typeof contentRows>[number] & VolumeLocation & { listedBy: string };

export interface VolumeSurvey {
  volumes: Volume[];
  /** The storages that can hold such volumes. */
  storages: DefinedStorage[];
  /** These could not be listed, and have been warned of. */
  unread: VolumeLocation[];
  /** The login may not see every storage. */
  mayBeMore: boolean;
}

/** The volumes of these content types. A shared storage is listed once, by the first of its nodes that can. */
export async function readVolumes(
  context: Context,
  scope: StorageScope,
  what: string,
  contents: readonly string[],
): Promise<VolumeSurvey> {
  const defined = await readDefinedStorages(context, scope);
  const storages = defined.storages.filter(
    ({ disabled, content }) => !disabled && content.some((type) => contents.includes(type)),
  );
  const gaps = new Map<VolumeLocation, Failure>();

  const list = async (location: VolumeLocation, { content, nodes }: DefinedStorage): Promise<Volume[]> => {
    const types = content.filter((type) => contents.includes(type));
    const filters = types.length > 1 && types.length === content.length ? [undefined] : types;
    const began = context.clock.now();
    for (const node of location.node ? [location.node] : nodes) {
      const where = path`/nodes/${node}/storage/${location.storage}/content`;
      const listed = await fromNode(scope.inventory, node, () =>
        Promise.all(filters.map((type) => context.api.get(where, contentRows, { content: type }, SLOW_READ_MS))),
      );
      if (!(listed instanceof Failure)) {
        gaps.delete(location);
        const rows = contents.includes('backup') ? await dateBackups(context, node, listed.flat()) : listed.flat();
        const distinct = new Map(rows.map((row) => [row.volid, { ...row, ...location, listedBy: node }]));
        return [...distinct.values()].sort((a, b) => (a.volid < b.volid ? -1 : 1));
      }
      gaps.set(location, listed);
      // A storage that hangs would hang on the next node too.
      if (context.clock.now() - began >= SLOW_READ_MS) break;
    }
    return [];
  };

  const lists = await Promise.all(
    storages.flatMap((definition) => {
      const { storage, shared, nodes } = definition;
      return (shared ? [{ storage }] : nodes.map((node) => ({ storage, node }))).map((location) =>
        list(location, definition),
      );
    }),
  );
  const nameOf = ({ storage, node }: VolumeLocation): string => (node ? `${storage} on ${node}` : storage);
  warnOfGaps(context, gaps, (locations) => `${what} unknown in ${joinFirst(locations.map(nameOf).sort())}`);
  return { volumes: lists.flat(), storages, unread: [...gaps.keys()], mayBeMore: defined.mayBeMore };
}

/** Warns of the storages on which Proxmox hides this kind of volume, and tells for each guest whether its own are shown. */
export async function checkVisibility(
  context: Context,
  { inventory, storages }: { inventory: Inventory; storages: readonly DefinedStorage[] },
  what: string,
  needs: { onStorage: string; onGuest: string },
): Promise<(vmid: number) => boolean> {
  const [holds, onAllGuests, held] = await Promise.all([
    guestPrivileges(context),
    privilegesOn(context, '/vms'),
    Promise.all(storages.map(({ storage }) => privilegesOn(context, `/storage/${storage}`))),
  ]);
  const guarded = storages.filter((_, index) => !held[index]?.has('Datastore.Allocate'));
  const closed = storages.filter((storage, index) => guarded.includes(storage) && !held[index]?.has(needs.onStorage));
  const shows = (vmid: number): boolean => guarded.length === 0 || (closed.length === 0 && holds(vmid, needs.onGuest));
  const showsAllGuests =
    onAllGuests.has(needs.onGuest) && inventory.guests.every(({ vmid }) => holds(vmid, needs.onGuest));
  const hiding = showsAllGuests ? closed : guarded;
  if (hiding.length > 0) {
    const { login } = context.api;
    const grants = [
      ...(closed.length > 0 ? [grantLine(login, '/storage', needs.onStorage)] : []),
      ...(showsAllGuests ? [] : [grantLine(login, '/vms', needs.onGuest)]),
    ];
    context.warn(
      `${what} on ${joinFirst(hiding.map(({ storage }) => storage))} are hidden from ${login} without ${needs.onStorage} and ${needs.onGuest}. To show them: ${grants.join('; ')}`,
    );
  }
  return shows;
}
