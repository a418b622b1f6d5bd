import { joinFirst } from '../../core/text.ts';
import { getMappings, mappingsOf, nodesOf } from '../../pve/api/mappings.ts';
import { type GuestConfig, numbered } from '../../pve/guest-config.ts';
import type { Context } from '../context.ts';
import { type DeviceUser, NodeDevices } from '../devices/node-devices.ts';
import { deviceObstacles, type StartingVm, takenDevices } from '../devices/obstacles.ts';
import type { DeviceKind } from '../devices/uses.ts';
import { orWarn } from '../gaps.ts';
import { type Inventory, readInventory } from '../inventory.ts';
import type { Shortage } from './room.ts';

/** Matches the shortage of a node that a mapping does not cover at all. */
export const UNMAPPED = /the mapping \S+ of \w+ has no entry/;

/** A mapping that the login may not see is left out: Proxmox would not let it use that one anyway. */
async function missingEntries(context: Context, config: GuestConfig, node: string): Promise<string[]> {
  const faults = mappingsOf(config).map(async ({ key, kind, id }) => {
    const mappings = await orWarn(context, `which nodes have the mapping ${id} is`, getMappings(context.api, kind));
    const entries = mappings?.find((mapping) => mapping.id === id)?.entries;
    if (!entries || entries.some((entry) => entry.node === node)) return [];
    const others = entries.length > 0 ? ` (only for ${joinFirst(nodesOf({ entries }))})` : '';
    return `it cannot start on ${node}, for which the mapping ${id} of ${key} has no entry${others}`;
  });
  return (await Promise.all(faults)).flat();
}

/** A USB device that no mapping names is not counted, since the VM starts without it. */
export function needsDevices(config: GuestConfig): boolean {
  return mappingsOf(config).length > 0 || numbered(config, 'hostpci').length > 0;
}

/** Tells on which nodes a VM's devices are free, counting what the plan's earlier VMs will take. */
export class FreeDevices {
  readonly #sites = new Map<string, NodeDevices>();
  #booked: readonly { node: string; user: DeviceUser }[] = [];
  #exact?: Promise<Inventory>;

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
  ) {}

  /** A device that a stopped VM has too is only a reason to prefer another node. `context` takes the warnings. */
  async shortages(context: Context, node: string, vm: StartingVm): Promise<Shortage[]> {
    if (!needsDevices(vm.config)) return [];
    const blocking = (texts: string[]): Shortage[] => texts.map((text) => ({ kind: 'start', text }));
    const unmapped = await missingEntries(context, vm.config, node);
    if (unmapped.length > 0) return blocking(unmapped);
    const site = await this.#site(node);
    const taken = (kind: DeviceKind, by: 'running' | 'any'): Promise<string[]> =>
      takenDevices(context, site, vm, kind, by);
    const obstacles = (await deviceObstacles(context, site, vm)).map(({ seen }) => seen);
    obstacles.push(...(await taken('usb', 'running')));
    if (obstacles.length > 0) return blocking(obstacles);
    return [...(await taken('pci', 'any')), ...(await taken('usb', 'any'))].map((text) => ({
      kind: 'device',
      text: `${text.replace(' is in use by ', ' is also assigned to ')}, and a device serves one running VM at a time`,
    }));
  }

  book(node: string, user: DeviceUser): void {
    this.#booked = [...this.#booked, { node, user }];
  }

  /** Saves the bookings, and gives a function that restores them. */
  checkpoint(): () => void {
    const booked = this.#booked;
    return () => {
      this.#booked = booked;
    };
  }

  async #site(node: string): Promise<NodeDevices> {
    // The cluster's list may still show a VM as stopped that has just taken a device.
    const inventory = await (this.#exact ??= readInventory(this.context, {
      exactStates: true,
      knownSilent: this.inventory.silent,
    }));
    const planned = (): DeviceUser[] => this.#booked.flatMap((each) => (each.node === node ? each.user : []));
    const site = this.#sites.get(node) ?? new NodeDevices(this.context, inventory, node, { planned });
    this.#sites.set(node, site);
    return site;
  }
}
