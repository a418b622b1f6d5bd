import { getMappings, mappingsOf } from '../../pve/api/mappings.ts';
import type { GuestConfig } from '../../pve/guest-config.ts';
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
    return entries?.every((entry) => entry.node !== node)
      ? [`it cannot start on ${node}, for which the mapping ${id} of ${key} has no entry`]
      : [];
  });
  return (await Promise.all(faults)).flat();
}

function hasDevices(config: GuestConfig): boolean {
  return Object.keys(config).some((key) => /^(hostpci|usb|virtiofs)\d+$/.test(key));
}

/** Tells on which nodes a VM's devices are free, counting what the plan's earlier VMs will take. */
export class FreeDevices {
  readonly #sites = new Map<string, NodeDevices>();
  #exact?: Promise<Inventory>;

  constructor(
    private readonly context: Context,
    private readonly inventory: Inventory,
  ) {}

  /** A device that a stopped VM has too is only a reason to prefer another node. `context` takes the warnings. */
  async shortages(context: Context, node: string, vm: StartingVm): Promise<Shortage[]> {
    if (!hasDevices(vm.config)) return [];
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

  /** Call this for a node that `shortages` has judged. */
  book(node: string, user: DeviceUser): void {
    this.#sites.get(node)?.book(user);
  }

  async #site(node: string): Promise<NodeDevices> {
    // The cluster's list may still show a VM as stopped that has just taken a device.
    const inventory = await (this.#exact ??= readInventory(this.context, {
      exactStates: true,
      knownSilent: this.inventory.silent,
    }));
    const site = this.#sites.get(node) ?? new NodeDevices(this.context, inventory, node);
    this.#sites.set(node, site);
    return site;
  }
}
