import * as z from 'zod';
import type { Context } from '../../../cluster/context.ts';
import { KIND_NAMES } from '../../../cluster/devices/node-devices.ts';
import { choicesOf, type DeviceKind, KEY_PREFIX, overlap, usesOf } from '../../../cluster/devices/uses.ts';
import { privilegesOn, requirePrivileges } from '../../../cluster/permissions.ts';
import { attempt, Failure } from '../../../core/errors.ts';
import { didYouMean, joinFirst, quote } from '../../../core/text.ts';
import { getMediatedTypes } from '../../../pve/api/hardware.ts';
import { getMappings, type Mapping, nodesOf } from '../../../pve/api/mappings.ts';
import type { GuestConfig } from '../../../pve/guest-config.ts';
import { grantLine, USE } from '../../../pve/privileges.ts';
import { parseProperties } from '../../../pve/property-string.ts';
import type { GuestAddress } from '../../../pve/request.ts';
import { asText } from '../../../pve/values.ts';
import { PRIVILEGES } from './privileges.ts';

const KINDS = ['pci', 'usb'] as const;

/** How many keys of each kind a VM has. */
const SLOTS = { pci: 16, usb: 14 };

/** A PCI address, or a USB device's id or port. A mapping's name begins with a letter, and has no colon. */
const HOST_ADDRESS = /^((\p{AHex}{4}:)?\p{AHex}{2}:\p{AHex}{2}(\.\d)?|(0x)?\p{AHex}{4}:(0x)?\p{AHex}{4}|\d+-[\d.]+)$/u;

export const devicesParameter = z
  .array(z.string())
  .max(SLOTS.pci + SLOTS.usb)
  .optional()
  .describe('PCI or USB mappings to pass through, by name.');

/** A mapping that the call asks for. */
export interface WantedDevice {
  kind: DeviceKind;
  mapping: Mapping;
  mdev?: string;
}

function refuseAddress(address: string, known: readonly WantedDevice[]): never {
  const isIt = ({ kind, mapping }: WantedDevice): boolean => {
    const given = usesOf(kind, { [`${KEY_PREFIX[kind]}0`]: address }, '', []).flatMap(({ choices }) => choices.flat());
    return mapping.entries.some(
      ({ node, id }) => id === address.toLowerCase() || overlap(kind, choicesOf(kind, mapping, node).flat(), given),
    );
  };
  const names = known.filter(isIt).map(({ mapping }) => mapping.id);
  const remedy =
    names.length > 0
      ? `It is in the mapping ${joinFirst(names)}.`
      : 'Make one under Datacenter > Resource Mappings, or with pve_api: POST /cluster/mapping/pci {"id":"NAME","map":["node=NODE,path=0000:01:00.0,id=VENDOR:DEVICE,subsystem-id=…,iommugroup=…"]}, or /cluster/mapping/usb with "node=NODE,id=VENDOR:DEVICE". pve_list {"kind":"devices"} has the values.';
  throw new Failure('invalid_input', `devices takes a mapping's name, and ${address} is a host's address. ${remedy}`);
}

async function refuseUnknown(context: Context, name: string, known: readonly WantedDevice[]): Promise<never> {
  const names = [...new Set(known.map(({ mapping }) => mapping.id))];
  const seesAll = [...(await privilegesOn(context, '/mapping'))].some((held) => held.startsWith('Mapping.'));
  const others = names.length > 0 ? ` There are: ${joinFirst(names)}.${didYouMean(name, names)}` : '';
  throw new Failure(
    'not_found',
    seesAll
      ? `there is no mapping ${quote(name)}.${others} Make one under Datacenter > Resource Mappings.`
      : `no mapping ${quote(name)} is among those that this login may see.${others} Using one needs ${USE.mapping}, which this grants on all: ${grantLine(context.api.login, '/mapping', USE.mapping)}`,
  );
}

async function refuseWithoutType({ api }: Context, mapping: Mapping): Promise<never> {
  const { id, entries } = mapping;
  const node = entries[0]?.node ?? '';
  const types = await attempt(getMediatedTypes(api, node, choicesOf('pci', mapping, node).flat()));
  const offered = types instanceof Failure ? '' : ` It offers ${joinFirst([...types.keys()]) || 'none now'}.`;
  throw new Failure(
    'invalid_input',
    `the mapping ${id} is for mediated devices, so give a type, as in ${id}:TYPE.${offered}`,
  );
}

/** Reads `NAME`, with `pci:` or `usb:` before it, or the type of a mediated device after it. */
export function readDeviceName(typed: string): { kind?: string; name: string; mdev?: string; address?: string } {
  const text = typed
    .split(':')
    .map((part) => part.trim())
    .join(':')
    .replace(/^(mapping|host)=/i, '');
  const [, prefix, rest = ''] = /^(?:(pci|usb)[:/])?(.*)$/is.exec(text) ?? [];
  const [, name = rest, mdev] = /^([^:]+):([\w.:-]+)$/.exec(rest) ?? [];
  return { kind: prefix?.toLowerCase(), name, mdev, address: HOST_ADDRESS.exec(rest)?.[0] };
}

async function findDevice(context: Context, typed: string, known: readonly WantedDevice[]): Promise<WantedDevice> {
  const { kind: named, name, mdev, address } = readDeviceName(typed);
  if (name.includes('='))
    throw new Failure(
      'invalid_input',
      `devices takes only mappings' names, not ${quote(typed)}. Give options in config, as in {"hostpci0":"x-vga=1"}.`,
    );
  const ofKind = known.filter(({ kind }) => kind === (named ?? kind));
  const exact = ofKind.filter(({ mapping }) => mapping.id === name);
  const matches =
    exact.length > 0 ? exact : ofKind.filter(({ mapping }) => mapping.id.toLowerCase() === name.toLowerCase());
  const [found, rival] = matches;
  if (!found) return address ? refuseAddress(address, known) : refuseUnknown(context, name, ofKind);
  if (rival) {
    const forms = matches.map(({ kind, mapping }) => `${kind}:${mapping.id}`);
    throw new Failure('ambiguous', `several mappings are named ${name}. Give ${forms.join(' or ')}.`);
  }
  const { kind, mapping } = found;
  await requirePrivileges(context, [`/mapping/${kind}/${mapping.id}`], PRIVILEGES.devices.mapping);
  if (mdev && !mapping.isMediated)
    throw new Failure('invalid_input', `the mapping ${mapping.id} has no mediated devices. Give its name alone.`);
  return mapping.isMediated && !mdev ? refuseWithoutType(context, mapping) : { kind, mapping, mdev };
}

function requireCommonNode(wanted: readonly WantedDevice[]): void {
  const mappings = [...new Set(wanted.map(({ mapping }) => mapping))];
  if (mappings.flatMap(nodesOf).some((node) => mappings.every((mapping) => nodesOf(mapping).includes(node)))) return;
  const places = mappings.map((mapping) => `${mapping.id} is on ${joinFirst(nodesOf(mapping)) || 'no node'}`);
  throw new Failure(
    'conflict',
    `no node has all the devices: ${places.join('; ')}. Leave one out, or add a node to its mapping.`,
  );
}

/** Finds the mappings that `devices` names. A name that is repeated asks for another device of that mapping. */
export async function findDevices(
  context: Context,
  type: GuestAddress['type'],
  names: readonly string[] = [],
): Promise<WantedDevice[]> {
  const given = names.filter(Boolean);
  if (given.length === 0) return [];
  if (type === 'container')
    throw new Failure(
      'invalid_input',
      'devices is for VMs, since Proxmox has no mappings for containers. root@pam can give a container a device file, with config {"dev0":"/dev/dri/renderD128"}.',
    );
  const lists = KINDS.map(async (kind) => (await getMappings(context.api, kind)).map((mapping) => ({ kind, mapping })));
  const known = (await Promise.all(lists)).flat();
  const wanted: WantedDevice[] = [];
  for (const name of given) {
    const device = await findDevice(context, name, known);
    const { kind, mapping, mdev } = device;
    const most =
      kind === 'usb' ? 1 : Math.max(1, ...mapping.entries.map(({ node }) => choicesOf(kind, mapping, node).length));
    if (!mdev && wanted.filter((each) => each.mapping === mapping).length >= most)
      throw new Failure(
        'invalid_input',
        `devices names ${mapping.id} more than ${most === 1 ? 'once' : `${most} times`}, but no node has more of its devices.`,
      );
    wanted.push(device);
  }
  requireCommonNode(wanted);
  return wanted;
}

/**
 * The settings that add the devices to a VM with this config. A mapping that it already has is not added again, and a
 * key that holds only options, such as `x-vga=1`, takes the next device.
 */
export function deviceSettings(wanted: readonly WantedDevice[], config: GuestConfig): Record<string, string> {
  const added: Record<string, string> = {};
  const present = KINDS.flatMap((kind) => usesOf(kind, config, '', []));
  const isFree = (key: string): boolean =>
    !(key in added) && !['', 'host', 'mapping'].some((part) => parseProperties(asText(config[key])).get(part));
  for (const { kind, mapping, mdev } of wanted) {
    const same = present.findIndex((use) => use.kind === kind && use.mapping === mapping.id && use.mdev === mdev);
    if (same >= 0) {
      present.splice(same, 1);
      continue;
    }
    const key = Array.from({ length: SLOTS[kind] }, (_, index) => `${KEY_PREFIX[kind]}${index}`).find(isFree);
    if (!key) throw new Failure('invalid_input', `a VM takes at most ${SLOTS[kind]} ${KIND_NAMES[kind]} devices.`);
    const options = asText(config[key]);
    const isExpress = kind === 'pci' && asText(config.machine).includes('q35') && !parseProperties(options).has('pcie');
    added[key] = [`mapping=${mapping.id}`, mdev && `mdev=${mdev}`, isExpress && 'pcie=1', options]
      .filter(Boolean)
      .join(',');
  }
  return added;
}
