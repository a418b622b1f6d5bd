import type { Context } from '../../../cluster/context.ts';
import { type HeldDevice, NodeDevices } from '../../../cluster/devices/node-devices.ts';
import { choicesOf, type DeviceKind, isExhausted, overlap, withGroup } from '../../../cluster/devices/uses.ts';
import { askNodes, warnIfHidden } from '../../../cluster/gaps.ts';
import type { Row } from '../../../cluster/survey/rows.ts';
import type { Scope } from '../../../cluster/survey/scope.ts';
import type { HostPciDevice } from '../../../pve/api/hardware.ts';
import type { Mapping } from '../../../pve/api/mappings.ts';
import { AUDIT } from '../../../pve/privileges.ts';
import type { Listing } from './listing.ts';

const COLUMNS = ['node', 'type', 'address', 'id', 'name', 'iommu_group', 'mapping', 'state', 'used_by'];
const DETAILS = ['subsystem_id', 'mdev', 'problem'];

/** Memory controllers, bridges and processors, which Proxmox's own list leaves out too. */
const PART_OF_THE_BOARD = /^0x(05|06|0b)/;

interface Device {
  /** Each way in which a setting or mapping can name it. */
  names: string[];
  cells: Row;
  /** It is listed only if a mapping or a VM names it. */
  isMinor?: boolean;
}

/** What is known of one kind of device on one node. */
interface Survey {
  node: string;
  kind: DeviceKind;
  mappings: readonly Mapping[];
  held: readonly HeldDevice[];
  pci: readonly HostPciDevice[];
  /** Whether every VM's config was read. */
  knowsUsers: boolean;
}

function ifAny(items: readonly string[]): string[] | undefined {
  return items.length > 0 ? [...new Set(items)] : undefined;
}

function stateOf({ kind, held, pci, knowsUsers }: Survey, names: readonly string[]): string {
  const running = held.filter(({ user }) => user.isActive);
  const has = (addresses: readonly string[]) => (use: HeldDevice) => overlap(kind, use.choices.flat(), addresses);
  const whole = running.filter(({ mdev }) => !mdev);
  const certain = whole.filter((use) => isExhausted(use, whole));
  const group = withGroup(names, pci);
  if (certain.some(has(names))) return 'in_use';
  if (certain.some(has(group))) return 'group_in_use';
  if (whole.some(has(group))) return 'maybe_in_use';
  if (running.some(has(names))) return 'shared';
  return knowsUsers ? 'free' : 'unknown';
}

function rowOf(survey: Survey, { names, cells, isMinor }: Device): Row[] {
  const { node, kind } = survey;
  const mappings = survey.mappings.filter((mapping) => overlap(kind, choicesOf(kind, mapping, node).flat(), names));
  const users = survey.held.filter(({ choices }) => overlap(kind, choices.flat(), names));
  if (isMinor && mappings.length + users.length === 0) return [];
  const row = {
    node,
    type: kind,
    ...cells,
    mapping: ifAny(mappings.map(({ id }) => id)),
    state: cells.state ?? stateOf(survey, names),
    used_by: ifAny(users.map(({ user }) => (user.isActive ? user.name : `${user.name} stopped`))),
    problem: ifAny(mappings.flatMap(({ faults }) => faults))?.join('; '),
  };
  return [row];
}

async function readHardware(context: Context, site: NodeDevices, kind: DeviceKind): Promise<Device[] | undefined> {
  const warn = (gap: string): void => context.warn(gap);
  if (kind === 'usb')
    return (await site.usb()).open(warn)?.map(({ port, model, name, isHub }) => ({
      names: [port ?? [], model ?? []].flat(),
      cells: { address: port, id: model, name },
      isMinor: isHub,
    }));
  const pci = (await site.pci()).open(warn);
  const lacksIommu = pci?.length && pci.every(({ group }) => group === undefined);
  if (lacksIommu) warn(`${site.node} has no IOMMU, so none of its PCI devices can be passed through.`);
  return pci?.map((device) => ({
    names: [device.id],
    cells: {
      address: device.id,
      id: device.model,
      name: device.name,
      iommu_group: device.group,
      subsystem_id: device.subsystem,
      mdev: device.isMediated || undefined,
      state: lacksIommu ? 'no_iommu' : undefined,
    },
    isMinor: PART_OF_THE_BOARD.test(device.class ?? ''),
  }));
}

async function readRows(context: Context, site: NodeDevices, kind: DeviceKind): Promise<Row[]> {
  const { node } = site;
  const warn = (gap: string): void => context.warn(gap);
  const [hardware, listed, active, stopped] = await Promise.all([
    readHardware(context, site, kind),
    site.mappings(kind),
    site.held(kind, 'active'),
    site.held(kind, 'stopped'),
  ]);
  const gaps: string[] = [];
  const held = [...active.open((gap) => gaps.push(gap)), ...stopped.open(warn)];
  for (const gap of gaps) warn(gap);
  const mappings = listed.open(warn) ?? [];
  const pci = (kind === 'pci' && (await site.pci()).open(warn)) || [];
  const survey = { node, kind, mappings, held, pci, knowsUsers: gaps.length === 0 };
  // What a mapping or a VM names is shown even if the node lacks it, or its hardware cannot be read.
  const named = [...mappings.map((mapping) => choicesOf(kind, mapping, node)), ...held.map(({ choices }) => choices)];
  const unlisted = [...new Set(named.flat(2))]
    .filter((address) => !hardware?.some(({ names }) => overlap(kind, names, [address])))
    .map((address) => ({
      names: [address],
      cells: { [kind === 'usb' && address.includes(':') ? 'id' : 'address']: address, state: hardware && 'missing' },
    }));
  return [...(hardware ?? []), ...unlisted].flatMap((device) => rowOf(survey, device));
}

export async function listDevices(context: Context, scope: Scope): Promise<Listing> {
  const [rows] = await Promise.all([
    askNodes(context, scope, 'devices', async (node) => {
      const site = new NodeDevices(context, scope.inventory, node);
      return (await Promise.all([readRows(context, site, 'pci'), readRows(context, site, 'usb')])).flat();
    }),
    warnIfHidden(context, 'mappings', '/mapping', [AUDIT.mapping, 'Mapping.Use']),
  ]);
  return { columns: [...COLUMNS, ...DETAILS], rows: [...rows.values()].flat() };
}
