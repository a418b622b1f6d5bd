import { formatSize } from '../../core/units.ts';
import type { Storage } from '../../pve/api/node-storage.ts';
import type { Disk, GuestConfig } from '../../pve/guest-config.ts';
import { parseProperties } from '../../pve/property-string.ts';
import { freeMemoryOf, type Inventory, type ListedGuest } from '../inventory.ts';
import { cannotOvercommit } from '../storage/choice.ts';
import { storageNamed } from '../storage/storage.ts';
import { Bookings } from './bookings.ts';

/** What a guest takes from its node. */
export interface Demand {
  memory: number;
  /** A VM does not start on a node that has fewer. */
  cpus: number;
  /** The bytes on each storage. */
  space: ReadonlyMap<string, number>;
}

export interface Shortage {
  /**
   * Caches make `memory` inexact, and thin disks `space`. `allocation` means that the disks cannot be made, and `start`
   * that the guest cannot run there. `device` means that a stopped VM has the same device.
   */
  kind: 'memory' | 'space' | 'allocation' | 'start' | 'device';
  text: string;
}

export function demandOf(type: 'vm' | 'container', config: GuestConfig, space: Demand['space']): Demand {
  const mebibytes = Number(parseProperties(String(config.memory ?? 512), 'current').get('current'));
  const cpus = type === 'vm' ? Number(config.sockets ?? 1) * Number(config.cores ?? 1) : 0;
  return { memory: mebibytes * 2 ** 20 || 0, cpus, space };
}

/** The full sizes of the disks, summed for their own storages or for `storage`. */
export function spaceOfDisks(disks: readonly Disk[], storage?: string): Map<string, number> {
  const space = new Map<string, number>();
  for (const disk of disks) {
    const name = disk.storage && (storage ?? disk.storage);
    if (name) space.set(name, (space.get(name) ?? 0) + (disk.bytes ?? 0));
  }
  return space;
}

/** A node with the storages that the login may see there. */
export interface Site {
  node: string;
  storages: readonly Storage[];
}

function supplyOf({ node, storages }: Site, name: string): string {
  return storageNamed(storages, name)?.shared ? `/${name}` : `${node}/${name}`;
}

const lack = (node: string, what: string, needed: number, free: number): string =>
  `it needs ${formatSize(needed)} of ${what}, and ${node} has ${formatSize(free)} free`;

export function spaceShortages(site: Site, space: Demand['space'], booked = new Bookings()): Shortage[] {
  return [...space].flatMap(([name, bytes]): Shortage | [] => {
    const storage = storageNamed(site.storages, name);
    // A storage that is not active reports no space, and the callers give a better reason against it.
    if (storage?.avail === undefined || storage.active === false) return [];
    if (storage.avail === 0) return { kind: 'allocation', text: `the storage ${name} is full on ${site.node}` };
    const free = booked.left(supplyOf(site, name), storage.avail) ?? 0;
    if (bytes <= free) return [];
    return { kind: cannotOvercommit(storage) ? 'allocation' : 'space', text: lack(site.node, name, bytes, free) };
  });
}

/** The memory, processors and disk space of the nodes, less what the earlier guests of one plan will take. */
export class Room {
  #booked = new Bookings();

  constructor(private readonly inventory: Inventory) {}

  freeMemory(node: string): number | undefined {
    return this.#booked.left(node, freeMemoryOf(this.inventory, node));
  }

  /** The most memory that the node could give, if caches such as ZFS's shrank to nothing and `guests` kept theirs. */
  memoryBeside(node: string, guests: readonly ListedGuest[]): number {
    const total = this.inventory.nodes.find((listed) => listed.node === node)?.figures.maxmem;
    const held = guests.reduce((sum, guest) => sum + (guest.node === node ? (guest.figures.mem ?? 0) : 0), 0);
    return (this.#booked.left(node, total) ?? Infinity) - held;
  }

  shortages(site: Site, { memory, cpus, space }: Demand): Shortage[] {
    const { node } = site;
    const free = this.freeMemory(node) ?? Infinity;
    const offered = this.inventory.nodes.find((listed) => listed.node === node)?.figures.maxcpu || Infinity;
    const found: Shortage[] = [];
    if (memory > free) found.push({ kind: 'memory', text: lack(node, 'memory', memory, free) });
    if (cpus > offered)
      found.push({ kind: 'start', text: `it has ${cpus} cores, and cannot start on ${node}, which has ${offered}` });
    return [...found, ...spaceShortages(site, space, this.#booked)];
  }

  book(site: Site, { memory, space }: Demand): void {
    this.#booked.add(site.node, memory);
    for (const [name, bytes] of space) this.#booked.add(supplyOf(site, name), bytes);
  }

  /** Saves the bookings, and gives a function that restores them. */
  checkpoint(): () => void {
    const booked = this.#booked.copy();
    return () => {
      this.#booked = booked.copy();
    };
  }
}
