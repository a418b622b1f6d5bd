import type { Context } from '../../../../cluster/context.ts';
import { askGuests, orWarn, warnIfHidden } from '../../../../cluster/gaps.ts';
import { label } from '../../../../cluster/guest.ts';
import type { ListedGuest } from '../../../../cluster/inventory.ts';
import { privilegesOn, whyGuestsMayBeHidden } from '../../../../cluster/permissions.ts';
import { joinFirst } from '../../../../core/text.ts';
import { getPciAddresses } from '../../../../pve/api/hardware.ts';
import { getMappings, type Mapping, type MappingUse, mappingsOf } from '../../../../pve/api/mappings.ts';
import { type GuestConfig, isWindows, numbered } from '../../../../pve/guest-config.ts';
import { AUDIT } from '../../../../pve/privileges.ts';
import { isTrue } from '../../../../pve/values.ts';
import { configOf } from './configs.ts';
import type { Obstacle, Start } from './obstacle.ts';

const KIND_NAMES = { pci: 'PCI', usb: 'USB', dir: 'directory' };

/** A `hostpci` setting. A start takes the first of its `choices` whose addresses are all free. */
interface PciDevice {
  key: string;
  mapping?: string;
  /** A mediated device is a share of one, which other VMs can use too. */
  isMediated: boolean;
  choices: string[][];
}

function pciDevicesOf(config: GuestConfig, node: string, mappings: readonly Mapping[]): PciDevice[] {
  const withDomain = (address: string): string => (/^\w{4,}:/.test(address) ? address : `0000:${address}`);
  return numbered(config, 'hostpci').map(([key, device]) => {
    const mapping = device.get('mapping');
    const entries = mappings.find(({ id }) => id === mapping)?.entries.filter((entry) => entry.node === node) ?? [];
    const paths = mapping ? entries.map(({ path }) => path) : [device.get('') ?? device.get('host')];
    const choices = paths.flatMap((path) => (path ? [path.toLowerCase().split(';').map(withDomain)] : []));
    return { key, mapping, isMediated: device.has('mdev'), choices };
  });
}

/** An address without a function, such as `0000:01:00`, stands for all of the device's. */
function overlap(some: readonly string[], others: readonly string[]): boolean {
  return some.some((a) => others.some((b) => a.startsWith(b) || b.startsWith(a)));
}

async function whyUnusable(
  context: Context,
  node: string,
  { kind, id, aclPath }: MappingUse,
  mappings: readonly Mapping[],
): Promise<string | undefined> {
  const mapping = mappings.find((each) => each.id === id);
  if (!mapping) {
    const wouldShow = [...(await privilegesOn(context, aclPath))].some((held) => held.startsWith('Mapping.'));
    if (wouldShow) return 'does not exist';
    await warnIfHidden(context, `mapping ${id}`, aclPath, [AUDIT.mapping]);
    return undefined;
  }
  const here = mapping.entries.filter((entry) => entry.node === node);
  const elsewhere = [...new Set(mapping.entries.map((entry) => entry.node))];
  if (here.length === 0)
    return `has no entry for ${node}${elsewhere.length > 0 ? `, only for ${joinFirst(elsewhere)}` : ''}`;
  if (here.length > 1 && kind !== 'pci') return `has more than one entry for ${node}`;
  return mapping.faults.length > 0 ? `does not fit ${node}: ${mapping.faults.join('; ')}` : undefined;
}

async function absentDevices(context: Context, node: string, devices: readonly PciDevice[]): Promise<Obstacle[]> {
  const raw = devices.filter(({ mapping }) => !mapping);
  const present =
    raw.length > 0 && (await orWarn(context, `the PCI devices of ${node}`, getPciAddresses(context.api, node)));
  if (!present) return [];
  return raw.flatMap(({ key, choices }) =>
    choices
      .flat()
      .filter((address) => !overlap([address], present))
      .map((address) => ({
        seen: `${key}: ${node} has no PCI device ${address}`,
        remedy: 'PCI addresses can shift when hardware changes; lspci on the node shows them.',
      })),
  );
}

/** Which of its choices a running VM took is unknown, so the users of a mapping with several are counted. */
async function takenDevices(
  context: Context,
  { target, guest, config }: Start,
  readPciMappings: () => Promise<Mapping[] | undefined>,
): Promise<Obstacle[]> {
  const { inventory, deadline } = target;
  if (numbered(config, 'hostpci').every(([, device]) => device.has('mdev'))) return [];
  const guests = inventory.guests.filter(
    ({ vmid, type, node, state }) =>
      type === 'vm' && node === guest.node && vmid !== guest.vmid && !/^(stopped|hibernated)$/.test(state),
  );
  const [configs, hidden] = await Promise.all([
    askGuests(context, { inventory, guests }, 'PCI devices', (other) => configOf(context, target, other), deadline),
    whyGuestsMayBeHidden(context),
  ]);
  if (hidden) context.warn(hidden);
  const all: [ListedGuest, GuestConfig][] = [...configs, [guest, config]];
  const anyMapped = all.some(([, each]) => mappingsOf(each).some(({ kind }) => kind === 'pci'));
  const mappings = (anyMapped && (await readPciMappings())) || [];
  const uses = all.flatMap(([user, each]) =>
    pciDevicesOf(each, guest.node, mappings).flatMap((device) => (device.isMediated ? [] : { user, ...device })),
  );
  for (const { user, mapping } of uses.filter((use) => use.mapping && !mappings.some(({ id }) => id === use.mapping)))
    if (user !== guest) context.warn(`which device ${label(user)} has through mapping ${mapping} is unknown.`);

  return uses.flatMap(({ user, key, mapping, choices }, index) => {
    if (user !== guest || choices.length === 0) return [];
    const earlier = uses.slice(0, index);
    const fixed = earlier.filter((use) => use.choices.length === 1 && overlap(use.choices.flat(), choices.flat()));
    const sharing = earlier.filter((use) => use.choices.length > 1 && use.mapping === mapping);
    const left = choices.filter((choice) => !fixed.some((use) => overlap(use.choices.flat(), choice)));
    if (left.length > sharing.length) return [];
    const holders = [...fixed, ...sharing].map((use) => (use.user === guest ? `its own ${use.key}` : label(use.user)));
    const what = choices.length > 1 ? `every device of mapping ${mapping}` : `PCI device ${choices.flat().join(';')}`;
    return {
      seen: `${key}: ${what} is in use by ${joinFirst([...new Set(holders)])}`,
      remedy: 'A PCI device serves one running VM at a time.',
    };
  });
}

function contradictions(config: GuestConfig): Obstacle[] {
  const flagged = (prefix: string, flag: string): string[] =>
    numbered(config, prefix).flatMap(([key, device]) => (isTrue(device.get(flag)) ? key : []));
  return [
    ...(String(config.machine).includes('q35') ? [] : flagged('hostpci', 'pcie')).map((key) => ({
      seen: `${key}: pcie=1 needs the machine type q35`,
    })),
    ...(isWindows(config) ? flagged('virtiofs', 'expose-acl') : []).map((key) => ({
      seen: `${key}: expose-acl=1 does not work with Windows`,
    })),
  ];
}

/** A USB device that is given by its port or id is not checked, since the VM starts without it. */
export async function deviceObstacles(context: Context, start: Start): Promise<Obstacle[]> {
  const { config, guest } = start;
  const { node } = guest;
  const reads = new Map<string, Promise<Mapping[] | undefined>>();
  const readMappings = (kind: MappingUse['kind']): Promise<Mapping[] | undefined> => {
    const read =
      reads.get(kind) ?? orWarn(context, `${KIND_NAMES[kind]} mappings`, getMappings(context.api, kind, node));
    reads.set(kind, read);
    return read;
  };
  const ofMapping = async (use: MappingUse): Promise<Obstacle[]> => {
    const mappings = await readMappings(use.kind);
    const why = mappings && (await whyUnusable(context, node, use, mappings));
    const remedy = 'Correct the mapping in the datacenter settings, or take the device out of the config.';
    return why ? [{ seen: `${use.key}: ${KIND_NAMES[use.kind]} mapping ${use.id} ${why}`, remedy }] : [];
  };
  const found = await Promise.all([
    ...mappingsOf(config).map(ofMapping),
    absentDevices(context, node, pciDevicesOf(config, node, [])),
    takenDevices(context, start, () => readMappings('pci')),
  ]);
  return [...found.flat(), ...contradictions(config)];
}
