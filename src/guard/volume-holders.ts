import { mapLimited } from '../core/concurrency.ts';
import { attempt, Failure } from '../core/errors.ts';
import { Reading } from '../core/reading.ts';
import { getNodes, pingNode } from '../pve/api/cluster.ts';
import { getGuestConfig, getSnapshots } from '../pve/api/guests.ts';
import type { Reader } from '../pve/api/reader.ts';
import type { StorageDefinition } from '../pve/api/storage.ts';
import { type Disk, disksOf, type GuestConfig } from '../pve/guest-config.ts';
import type { GuestAddress } from '../pve/request.ts';
import { ownersOf, volumeKey } from '../pve/volume-id.ts';

const SKIP_AFTER_MS = 3000;
const LAST_CALL_MS = 450;

/** One way in which a guest's config names a volume or a path of the host. */
export interface Hold extends Omit<Disk, 'role'> {
  role: Disk['role'] | 'memory';
  pending?: boolean;
  snapshot?: string;
}

/** A volume as a node sees it. One on shared storage needs no node. */
export interface VolumeAt {
  volume: string;
  node?: string;
}

export interface Holder {
  guest: GuestAddress;
  hold: Hold;
}

/** A guest that may hold a volume, and why that is not known. */
export interface Unread {
  guest: GuestAddress;
  why: Failure;
}

export function holdsIn(config: GuestConfig): Hold[] {
  const volume = config.vmstate?.toString();
  const memory: Hold[] = volume ? [{ key: 'vmstate', volume, storage: storageOf(volume), role: 'memory' }] : [];
  return [...disksOf(config), ...memory];
}

function storageOf(volume: string): string {
  return volume.slice(0, Math.max(0, volume.indexOf(':')));
}

/** Yields the holds of the current config, then those of its pending changes and of each snapshot. */
export async function* readHolds(
  reader: Reader,
  guest: GuestAddress,
  { current = true, snapshots = true, withinMs }: { current?: boolean; snapshots?: boolean; withinMs?: number },
): AsyncGenerator<Hold> {
  const read = async (view: { current?: true; snapshot?: string }): Promise<Hold[]> =>
    holdsIn(await getGuestConfig(reader, guest, view, withinMs));
  if (current) yield* await read({ current: true });
  for (const hold of await read({})) yield { ...hold, pending: true };
  const rows = snapshots ? await getSnapshots(reader, guest, withinMs) : [];
  for (const { name } of rows.filter((row) => row.name !== 'current'))
    for (const hold of await read({ snapshot: name })) yield { ...hold, snapshot: name };
}

/** Tells which holds are on which volume, and which nodes can reach it. A storage that is hidden counts as shared. */
export class VolumeUse {
  readonly #storages: Map<string, StorageDefinition>;
  readonly #holders = new Map<string, Holder[]>();

  constructor(readonly definitions: readonly StorageDefinition[]) {
    this.#storages = new Map(definitions.map((definition) => [definition.storage, definition]));
  }

  add(guest: GuestAddress, hold: Hold, node = guest.node): void {
    // A path such as /dev/mapper/pve-vm--120--disk--0 or /rpool/data/subvol-120-disk-0/srv has the volume's name in it.
    const name = hold.storage ? undefined : /(vm|subvol)-\d+-[^/]+/.exec(hold.volume.replaceAll('--', '-'))?.[0];
    const keys = name ? [`${node} ${name}`, ` ${name}`] : [this.#keyOf({ volume: hold.volume, node })];
    for (const key of keys) this.#holders.set(key, [...(this.#holders.get(key) ?? []), { guest, hold }]);
  }

  /** Searches the holds added so far. Those that name the volume by id come first, in the order they were added. */
  holdersOf(at: VolumeAt): Holder[] {
    const asPath = `${this.#placeOf(at) ?? ''} ${at.volume.split(/[:/]/).at(-1)}`;
    return [this.#keyOf(at), asPath].flatMap((key) => this.#holders.get(key) ?? []);
  }

  /** The volumes of the holds added so far that are named after a guest. */
  namedAfter(vmid: number): Holder[] {
    return [...this.#holders.values()].flat().filter(({ hold }) => ownersOf(hold.volume).includes(vmid));
  }

  /** The node that has the volume, unless its storage is shared. */
  #placeOf({ volume, node }: VolumeAt): string | undefined {
    return (this.#storages.get(storageOf(volume))?.shared ?? true) ? undefined : node;
  }

  isLocal(at: VolumeAt): boolean {
    return this.#placeOf(at) !== undefined;
  }

  reaches(node: string, at: VolumeAt): boolean {
    const place = this.#placeOf(at);
    if (place) return place === node;
    const location = this.#storages.get(storageOf(at.volume))?.location;
    const names = this.definitions.filter((definition) => definition.location === location);
    return names.length === 0 || names.some(({ only }) => only?.includes(node) ?? true);
  }

  #keyOf(at: VolumeAt): string {
    const storage = storageOf(at.volume);
    const name = volumeKey(at.volume).slice(storage.length + 1);
    return `${this.#placeOf(at) ?? ''} ${this.#storages.get(storage)?.location ?? storage} ${name}`;
  }
}

/** Reads every hold of these guests. It does not wait for an offline node, and waits only once for one that hangs. */
export async function readHolders(
  reader: Reader,
  guests: readonly GuestAddress[],
  { snapshots = true } = {},
): Promise<Reading<Holder[], Unread>> {
  const nodes = guests.length > 0 ? await attempt(getNodes(reader)) : [];
  const silent = new Map<string, Failure>();
  for (const { node, status } of nodes instanceof Failure ? [] : nodes)
    if (status === 'offline') silent.set(node, new Failure('unreachable', `node ${node} is offline.`));

  const readOne = async (guest: GuestAddress): Promise<Reading<Holder[], Unread>> => {
    const { node } = guest;
    const found: Holder[] = [];
    const collect = async (): Promise<undefined> => {
      for await (const hold of readHolds(reader, guest, { snapshots, withinMs: SKIP_AFTER_MS }))
        found.push({ guest, hold });
    };
    const why = silent.get(node) ?? (await attempt(collect()));
    if (why?.code === 'unreachable' && !silent.has(node)) {
      const answer = await attempt(pingNode(reader, node, LAST_CALL_MS));
      if (answer instanceof Failure) silent.set(node, new Failure('unreachable', `node ${node} does not answer.`));
    }
    return new Reading(found, why ? [{ guest, why }] : []);
  };
  return Reading.all(await mapLimited(guests, 8, readOne)).map((lists) => lists.flat());
}
