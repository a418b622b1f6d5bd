import { fail, rejectParams } from '../common/errors.ts';
import type { Caller } from './access.ts';
import type { Cluster } from './cluster.ts';
import { type GuestConfig, isRunning, type SimGuest } from './guest.ts';
import { pciDevicesOf, withDomain } from './hardware.ts';
import type { SimNode } from './node.ts';
import { type Properties, parseProperties } from './property-string.ts';

export const MAPPING_KINDS = ['pci', 'usb', 'dir'] as const;
export type MappingKind = (typeof MAPPING_KINDS)[number];

export interface SimMapping {
  /** One entry for each device or directory, such as `node=oak,path=0000:01:00.0,id=10de:2231`. */
  map: string[];
  description?: string;
  mdev?: number;
  'live-migration-capable'?: number;
}

export type Mappings = Record<MappingKind, Map<string, SimMapping>>;

export interface MappingUse {
  key: string;
  kind: MappingKind;
  id: string;
}

function mappingUse(key: string, value: string | number | undefined): MappingUse | undefined {
  const { mapping, dirid } = parseProperties(value, key.startsWith('virtiofs') ? 'dirid' : 'host');
  if (/^hostpci\d+$/.test(key) && mapping) return { key, kind: 'pci', id: mapping };
  if (/^usb\d+$/.test(key) && mapping) return { key, kind: 'usb', id: mapping };
  return /^virtiofs\d$/.test(key) && dirid ? { key, kind: 'dir', id: dirid } : undefined;
}

export function mappingUses(config: GuestConfig): MappingUse[] {
  return Object.entries(config).flatMap(([key, value]) => mappingUse(key, value) ?? []);
}

/** The mapping's entries for one node. A mapping that does not exist has none. */
export function entriesOn(mapping: SimMapping | undefined, node: string): Properties[] {
  return (mapping?.map ?? []).map((entry) => parseProperties(entry)).filter((entry) => entry.node === node);
}

/** Why an entry does not fit the node's hardware or file system. */
export function entryFault(
  kind: MappingKind,
  { path, id, iommugroup }: Properties,
  { absent, pci }: SimNode,
): string | undefined {
  const group = kind === 'pci' ? pci?.[path ?? '']?.iommugroup : undefined;
  if (iommugroup && group !== undefined && group !== Number(iommugroup))
    return `'iommugroup' does not match for '${path}' (${group} != ${iommugroup})`;
  const lost = (path ?? id ?? '').split(';').find((name) => absent.includes(name));
  if (!lost) return undefined;
  return kind === 'dir' ? `Path ${lost} does not exist` : `${kind} device '${lost}' not found`;
}

/** Checks that the caller may give a VM the device or directory in this setting. Other settings pass. */
export function checkDeviceAccess(caller: Caller, key: string, value: string | number | undefined): void {
  if (caller.isRoot || !value) return;
  const use = mappingUse(key, value);
  const { host, source, romfile } = parseProperties(value, key.startsWith('rng') ? 'source' : 'host');
  if (use?.kind === 'pci' && romfile) rejectParams({ [key]: "only root@pam can set 'romfile' option" });
  if (use) caller.need(`/mapping/${use.kind}/${use.id}`, 'Mapping.Use');
  else if (/^hostpci\d+$/.test(key)) fail(`only root can set '${key}' config for non-mapped devices`);
  else if (/^usb\d+$/.test(key) && !/^spice$/i.test(host ?? ''))
    fail(`only root can set '${key}' config for real devices`);
  else if (/^rng\d+$/.test(key) && source === '/dev/hwrng') caller.need('/mapping/hwrng', 'Mapping.Use');
}

/** The check that a clone and a restore make of the whole config. */
export function checkMappingAccess(caller: Caller, config: GuestConfig): void {
  for (const [key, value] of Object.entries(config)) checkDeviceAccess(caller, key, value);
}

function mappingFault(cluster: Cluster, { kind, id }: MappingUse, node: SimNode): string | undefined {
  const mapping = cluster.mappings[kind].get(id);
  const entries = entriesOn(mapping, node.name);
  const fault = entries.map((entry) => entryFault(kind, entry, node)).find(Boolean);
  if (kind === 'dir') {
    if (!mapping) return `Directory ID ${id} does not exist.`;
    if (entries.length === 0) return `No directory mapping for node ${node.name}.`;
    return fault && `directory mapping invalid: ${fault}`;
  }
  if (entries.length === 0) return `${kind.toUpperCase()} device mapping not found for '${id}'`;
  if (kind === 'usb' && entries.length > 1) return 'More than one USB mapping per host not supported';
  return (
    fault && `${kind === 'pci' ? 'PCI device mapping' : 'USB Mapping'} invalid (hardware probably changed): ${fault} `
  );
}

/** For each `hostpci` key that takes whole devices, the sets of addresses from which a start chooses one. */
function pciChoices(cluster: Cluster, config: GuestConfig, node: string): [key: string, choices: string[][]][] {
  return Object.keys(config)
    .filter((key) => /^hostpci\d+$/.test(key))
    .flatMap((key): [string, string[][]][] => {
      const { host = '', mapping, mdev } = parseProperties(config[key], 'host');
      if (mdev) return [];
      const paths = mapping ? entriesOn(cluster.mappings.pci.get(mapping), node).map(({ path = '' }) => path) : [host];
      return [[key, paths.map((path) => path.split(';').map(withDomain))]];
    });
}

/** Running VMs take their devices in the order of their ids, and `guest` takes what is left. */
function pciConflict(cluster: Cluster, guest: SimGuest, node: string): string | undefined {
  const others = cluster.guestsInOrder().filter((other) => other !== guest && other.node === node && isRunning(other));
  const taken: [address: string, vmid: number][] = [];
  const holderOf = (id: string) => taken.find(([address]) => address.startsWith(id) || id.startsWith(address));
  for (const { vmid, config } of [...others, guest]) {
    for (const [key, choices] of pciChoices(cluster, config, node)) {
      const free = choices.find((ids) => !ids.some(holderOf));
      for (const id of free ?? []) taken.push([id, vmid]);
      if (free || vmid !== guest.vmid) continue;
      if (choices.length > 1) return `could not find a free device for '${key}'`;
      const [address, holder] = choices.flat().map(holderOf).find(Boolean) ?? [];
      return holder === vmid
        ? `device '${address}' assigned more than once`
        : `PCI device '${address}' already in use by VMID '${holder}'`;
    }
  }
  // Proxmox does not look at IOMMU groups. QEMU fails to open one that another VM has.
  const present = pciDevicesOf(cluster, cluster.node(node));
  const groupsOf = (isOwn: boolean) =>
    present
      .filter(({ address }) => taken.some(([id, vmid]) => address.startsWith(id) && (vmid === guest.vmid) === isOwn))
      .map(({ iommugroup }) => iommugroup);
  return groupsOf(true).some((group) => groupsOf(false).includes(group))
    ? 'start failed: QEMU exited with code 1'
    : undefined;
}

function mediatedUses({ config }: SimGuest): Properties[] {
  return Object.keys(config)
    .filter((key) => /^hostpci\d+$/.test(key))
    .map((key) => parseProperties(config[key], 'host'))
    .filter(({ mdev }) => mdev);
}

/** How many more mediated devices of each type a device can make. Running VMs fill a mapping's devices in order. */
export function freeMediated(cluster: Cluster, node: string, address: string): Map<string, number> {
  const free = new Map(Object.entries(cluster.node(node).pci ?? {}).map(([id, { mdev }]) => [id, { ...mdev }]));
  const running = cluster.guestsInOrder().filter((guest) => guest.node === node && isRunning(guest));
  for (const { mapping = '', mdev = '' } of running.flatMap(mediatedUses)) {
    const types = entriesOn(cluster.mappings.pci.get(mapping), node)
      .map(({ path = '' }) => free.get(path))
      .find((each) => each?.[mdev]);
    if (types) types[mdev] = (types[mdev] ?? 0) - 1;
  }
  return new Map(Object.entries(free.get(address) ?? {}));
}

function mediatedFault(cluster: Cluster, guest: SimGuest, node: string): string | undefined {
  const exhausted = mediatedUses(guest).find(
    ({ mapping, mdev = '' }) =>
      mapping &&
      !entriesOn(cluster.mappings.pci.get(mapping), node).some(({ path = '' }) =>
        freeMediated(cluster, node, path).get(mdev),
      ),
  );
  return exhausted && 'could not create mediated device';
}

/** Why a VM's devices and shared directories would keep it from starting on this node. */
export function deviceFault(cluster: Cluster, guest: SimGuest, name: string): string | undefined {
  const node = cluster.node(name);
  const fault = mappingUses(guest.config)
    .map((use) => mappingFault(cluster, use, node))
    .find(Boolean);
  if (fault) return fault;
  const choices = pciChoices(cluster, guest.config, name);
  const lost = choices.flatMap(([, sets]) => sets.flat()).find((id) => node.absent.includes(id));
  if (lost) return `no PCI device found for '${lost}'`;
  if (node.lacksIommu && choices.length + mediatedUses(guest).length > 0)
    return 'cannot prepare PCI pass-through, IOMMU not present';
  return (choices.length > 0 ? pciConflict(cluster, guest, name) : undefined) ?? mediatedFault(cluster, guest, name);
}
