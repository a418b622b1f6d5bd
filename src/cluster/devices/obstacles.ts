import { joinFirst } from '../../core/text.ts';
import type { HostPciDevice } from '../../pve/api/hardware.ts';
import { type Mapping, type MappingUse, mappingsOf, nodesOf } from '../../pve/api/mappings.ts';
import { type GuestConfig, isWindows, numbered } from '../../pve/guest-config.ts';
import { AUDIT } from '../../pve/privileges.ts';
import { isTrue } from '../../pve/values.ts';
import type { Context } from '../context.ts';
import { warnIfHidden } from '../gaps.ts';
import { privilegesOn } from '../permissions.ts';
import { type HeldDevice, KIND_NAMES, type NodeDevices } from './node-devices.ts';
import { type DeviceKind, type DeviceUse, isExhausted, isWithin, overlap, usesOf, withGroup } from './uses.ts';

export interface DeviceObstacle {
  seen: string;
  remedy?: string;
}

/** A VM as it would start. A new one has no id. */
export interface StartingVm {
  vmid?: number;
  config: GuestConfig;
}

const warner = (context: Context) => (gap: string) => context.warn(gap);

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
  const elsewhere = nodesOf(mapping);
  if (here.length === 0)
    return `has no entry for ${node}${elsewhere.length > 0 ? `, only for ${joinFirst(elsewhere)}` : ''}`;
  if (here.length > 1 && kind !== 'pci') return `has more than one entry for ${node}`;
  return mapping.faults.length > 0 ? `does not fit ${node}: ${mapping.faults.join('; ')}` : undefined;
}

async function mappingObstacles(context: Context, site: NodeDevices, use: MappingUse): Promise<DeviceObstacle[]> {
  const mappings = (await site.mappings(use.kind)).open(warner(context));
  const why = mappings && (await whyUnusable(context, site.node, use, mappings));
  const remedy = 'Correct the mapping in the datacenter settings, or take the device out of the config.';
  return why ? [{ seen: `${use.key}: ${KIND_NAMES[use.kind]} mapping ${use.id} ${why}`, remedy }] : [];
}

/** The VM's devices that this node has, or would have if they were present. */
async function ownUses(
  context: Context,
  site: NodeDevices,
  kind: DeviceKind,
  config: GuestConfig,
): Promise<DeviceUse[]> {
  const anyMapped = mappingsOf(config).some((use) => use.kind === kind);
  const mappings = (anyMapped && (await site.mappings(kind)).open(warner(context))) || [];
  return usesOf(kind, config, site.node, mappings).filter(({ choices }) => choices.length > 0);
}

function hardwareObstacles(node: string, use: DeviceUse, present: readonly HostPciDevice[]): DeviceObstacle[] {
  const addresses = use.choices.flat();
  const found = present.filter(({ id }) => overlap('pci', [id], addresses));
  if (found.length > 0 && present.every(({ group }) => group === undefined))
    return [
      {
        seen: `${use.key}: ${node} has no IOMMU, without which no PCI device can be passed through`,
        remedy:
          "Turn on VT-d or AMD-Vi in the node's firmware, and intel_iommu=on on a kernel before 6.8, then reboot it.",
      },
    ];
  // A mapping's own check reports its missing devices.
  return (use.mapping ? [] : addresses)
    .filter((address) => !found.some(({ id }) => overlap('pci', [id], [address])))
    .map((address) => ({
      seen: `${use.key}: ${node} has no PCI device ${address}`,
      remedy: 'PCI addresses can shift when hardware changes; pve_list {"kind":"devices"} shows them.',
    }));
}

/**
 * Who leaves none of a setting's devices free, if anyone does. Which of its choices a VM took is unknown, so the users
 * of several choices are counted. `earlier` are the VM's own settings before this one.
 */
function whyTaken(
  use: DeviceUse,
  earlier: readonly DeviceUse[],
  others: readonly HeldDevice[],
  present: readonly HostPciDevice[],
): string | undefined {
  const { kind, mapping, choices } = use;
  // One VM may have several devices of an IOMMU group, but two VMs may not.
  const all = [
    ...others.map((held) => ({ ...held, name: held.user.name, reach: withGroup(held.choices.flat(), present) })),
    ...earlier.map((own) => ({ ...own, name: `its own ${own.key}`, reach: own.choices.flat() })),
  ];
  const holders = all.filter(({ mdev, reach }) => !mdev && overlap(kind, reach, choices.flat()));
  const fixed = holders.filter((holder) => isExhausted(holder, all));
  const sharing = holders.filter((holder) => !fixed.includes(holder) && isWithin(holder, use));
  const left = choices.filter((choice) => !fixed.some(({ reach }) => overlap(kind, reach, choice)));
  if (left.length > sharing.length) return undefined;
  const names = [...fixed, ...sharing].map(({ name, choices: theirs }) =>
    overlap(kind, theirs.flat(), choices.flat())
      ? name
      : `${name}, which has ${theirs.flat().join(';')} of the same IOMMU group`,
  );
  const device = `${KIND_NAMES[kind]} device ${choices.flat().join(';')}${mapping ? ` of mapping ${mapping}` : ''}`;
  return `${choices.length > 1 ? `every device of mapping ${mapping}` : device} is in use by ${joinFirst([...new Set(names)])}`;
}

/** Says of each setting whose devices are all taken by running VMs, or by any VMs, who has them. */
export async function takenDevices(
  context: Context,
  site: NodeDevices,
  { vmid, config }: StartingVm,
  kind: DeviceKind,
  by: 'running' | 'any',
): Promise<string[]> {
  const warn = warner(context);
  // Several USB devices can have one id, which only a mapping rules out.
  const own = (await ownUses(context, site, kind, config)).filter(
    ({ mdev, mapping }) => !mdev && (kind === 'pci' || mapping),
  );
  if (own.length === 0) return [];
  const others = [
    ...(await site.held(kind, 'active', vmid)).open(warn),
    ...(by === 'any' ? (await site.held(kind, 'stopped', vmid)).open(warn) : []),
  ];
  const present = (kind === 'pci' && others.length > 0 && (await site.pci()).open(warn)) || [];
  return own.flatMap((use, index) => {
    const why = whyTaken(use, own.slice(0, index), others, present);
    return why ? `${use.key}: ${why}` : [];
  });
}

/** Proxmox's count of free shares allows for running VMs, but not for those that the plan will start or replace. */
async function mediatedObstacles(
  context: Context,
  site: NodeDevices,
  own: readonly DeviceUse[],
  vmid: number | undefined,
): Promise<DeviceObstacle[]> {
  const obstacles: DeviceObstacle[] = [];
  for (const [index, { key, mapping, mdev, choices }] of own.entries()) {
    const types = mapping && mdev && (await site.mediatedTypes(choices.flat())).open(warner(context));
    if (!types) continue;
    const isSame = (use: DeviceUse): boolean => use.mapping === mapping && use.mdev === mdev;
    const held = (await site.held('pci', 'active')).open(warner(context)).filter(isSame);
    const claimed = [...held.filter(({ user }) => !user.vmid), ...own.slice(0, index).filter(isSame)];
    const released = held.filter(({ user }) => vmid && user.vmid === vmid);
    if ((types.get(mdev) ?? 0) + released.length > claimed.length) continue;
    const free = [...types].flatMap(([type, count]) => (count > 0 && type !== mdev ? type : []));
    obstacles.push({
      seen: `${key}: mapping ${mapping} has no free mediated device of type ${mdev} on ${site.node}${free.length > 0 ? `, only of ${joinFirst(free)}` : ''}`,
      remedy: 'Choose another type, or stop a VM that shares the device.',
    });
  }
  return obstacles;
}

function contradictions(config: GuestConfig): DeviceObstacle[] {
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

/**
 * Why a VM's devices and shared directories keep it from starting on a node. What cannot be read is warned of. A USB
 * device that is taken, or is given by its port or id, is no obstacle, since the VM starts without it.
 */
export async function deviceObstacles(context: Context, site: NodeDevices, vm: StartingVm): Promise<DeviceObstacle[]> {
  const { config } = vm;
  const own = await ownUses(context, site, 'pci', config);
  const present = own.length > 0 && (await site.pci()).open(warner(context));
  const [unusable, taken, exhausted] = await Promise.all([
    Promise.all(mappingsOf(config).map((use) => mappingObstacles(context, site, use))),
    takenDevices(context, site, vm, 'pci', 'running'),
    mediatedObstacles(context, site, own, vm.vmid),
  ]);
  return [
    ...unusable.flat(),
    ...(present ? own.flatMap((use) => hardwareObstacles(site.node, use, present)) : []),
    ...taken.map((seen) => ({ seen, remedy: 'A PCI device serves one running VM at a time.' })),
    ...exhausted,
    ...contradictions(config),
  ];
}
