import { attempt, Failure } from '../../core/errors.ts';
import { Reading } from '../../core/reading.ts';
import {
  getMediatedTypes,
  getPciDevices,
  getUsbDevices,
  type HostPciDevice,
  type HostUsbDevice,
} from '../../pve/api/hardware.ts';
import { getMappings, type Mapping, type MappingKind } from '../../pve/api/mappings.ts';
import type { GuestConfig } from '../../pve/guest-config.ts';
import type { Context } from '../context.ts';
import { askGuests } from '../gaps.ts';
import { label, readConfig } from '../guest.ts';
import type { Inventory, ListedGuest } from '../inventory.ts';
import { whyGuestsMayBeHidden } from '../permissions.ts';
import { type DeviceKind, type DeviceUse, usesOf } from './uses.ts';

export const KIND_NAMES = { pci: 'PCI', usb: 'USB', dir: 'directory' } as const;

/** A VM that has a device in its config. */
export interface DeviceUser {
  /** A guest that is only planned has none. */
  vmid?: number;
  name: string;
  /** It runs, or the plan starts it. */
  isActive: boolean;
  config: GuestConfig;
}

export interface HeldDevice extends DeviceUse {
  user: DeviceUser;
}

interface Options {
  /** Lets a caller share the configs that it reads anyway. */
  configOf?: (guest: ListedGuest) => Promise<GuestConfig>;
  deadline?: number;
  /** The VMs that the plan has put on this node so far. */
  planned?: () => DeviceUser[];
}

function isActive({ state }: ListedGuest): boolean {
  return !/^(stopped|hibernated)$/.test(state);
}

function cached<T>(cache: Map<string, Promise<T>>, key: string, read: () => Promise<T>): Promise<T> {
  const value = cache.get(key) ?? read();
  cache.set(key, value);
  return value;
}

async function orGap<T>(what: string, read: Promise<T>): Promise<Reading<T | undefined>> {
  const value = await attempt(read);
  return value instanceof Failure
    ? new Reading(undefined, [`${what} unknown: ${value.message}`])
    : new Reading(value, []);
}

/** A node's devices, its mappings and who uses them. Each part is read once, and only when it is asked for. */
export class NodeDevices {
  readonly #mappings = new Map<string, Promise<Reading<Mapping[] | undefined>>>();
  readonly #users = new Map<string, Promise<Reading<DeviceUser[]>>>();
  #pci?: Promise<Reading<HostPciDevice[] | undefined>>;

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
    readonly node: string,
    private readonly options: Options = {},
  ) {}

  /** The mappings that the login may see, as this node has checked them. */
  mappings(kind: MappingKind): Promise<Reading<Mapping[] | undefined>> {
    const read = (): Promise<Mapping[]> => getMappings(this.context.api, kind, this.node);
    return cached(this.#mappings, kind, () => orGap(`${KIND_NAMES[kind]} mappings`, read()));
  }

  pci(): Promise<Reading<HostPciDevice[] | undefined>> {
    return (this.#pci ??= orGap(`the PCI devices of ${this.node}`, getPciDevices(this.context.api, this.node)));
  }

  usb(): Promise<Reading<HostUsbDevice[] | undefined>> {
    return orGap(`the USB devices of ${this.node}`, getUsbDevices(this.context.api, this.node));
  }

  /** How many more of each type these PCI devices can make now. */
  mediatedTypes(addresses: readonly string[]): Promise<Reading<Map<string, number> | undefined>> {
    return orGap(`the mediated devices of ${this.node}`, getMediatedTypes(this.context.api, this.node, addresses));
  }

  /** The devices in the configs of the node's VMs, other than the VM `except`. Templates never run, and are left out. */
  async held(kind: DeviceKind, by: 'active' | 'stopped', except?: number): Promise<Reading<HeldDevice[]>> {
    const gaps: string[] = [];
    const note = (gap: string): number => gaps.push(gap);
    const existing = (await cached(this.#users, by, () => this.#readUsers(by === 'active'))).open(note);
    const users = [
      ...existing.filter(({ vmid }) => vmid !== except),
      ...(this.options.planned?.() ?? []).filter((user) => user.isActive === (by === 'active')),
    ];
    const anyMapped = users.some(({ config }) => usesOf(kind, config, this.node, []).some(({ mapping }) => mapping));
    const mappings = (anyMapped && (await this.mappings(kind)).open(note)) || [];
    const held = users.flatMap((user) =>
      usesOf(kind, user.config, this.node, mappings).map((use) => ({ ...use, user })),
    );
    for (const { user, mapping } of held)
      if (mapping && user.isActive && !mappings.some(({ id }) => id === mapping))
        note(`which device ${user.name} has through mapping ${mapping} is unknown.`);
    return new Reading(held, gaps);
  }

  async #readUsers(active: boolean): Promise<Reading<DeviceUser[]>> {
    const { inventory, node } = this;
    const gaps: string[] = [];
    const context: Context = { ...this.context, warn: (text) => gaps.push(text) };
    const { configOf = (guest) => readConfig(context, guest), deadline } = this.options;
    const guests = inventory.guests.filter(
      (guest) => guest.type === 'vm' && guest.node === node && !guest.template && isActive(guest) === active,
    );
    const [configs, hidden] = await Promise.all([
      askGuests(context, { inventory, guests }, 'devices', configOf, deadline),
      whyGuestsMayBeHidden(context),
    ]);
    const users = [...configs].map(([guest, config]) => ({
      vmid: guest.vmid,
      name: label(guest),
      isActive: active,
      config,
    }));
    return new Reading(users, hidden ? [...gaps, `a hidden VM may hold a device: ${hidden}`] : gaps);
  }
}
