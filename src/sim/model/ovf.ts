import type { ForeignGuest } from './foreign-guest.ts';

const BLOCK = 512;

/** CIM's resource types. */
const [PROCESSOR, MEMORY, NIC, DISK] = ['3', '4', '10', '17'];
const BUSES: Record<string, string> = { 5: 'ide', 6: 'scsi', 20: 'sata' };

/** CIM's ids of operating systems. `winxp` is no `ostype`, but Proxmox gives it for Windows NT. */
const OS_TYPES: Record<string, number[]> = {
  l26: [36, 79, 80, 82, 83, 84, 85, 87, 89, 90, 91, 92, 93, 94, 95, 96, 99, 100, 101, 106, 107, 108, 109],
  l24: [97, 98],
  solaris: [29, 81],
  winxp: [18],
  w2k: [58],
  wxp: [67, 71, 72, 75],
  w2k3: [69, 70],
  wvista: [73, 74],
  w2k8: [76, 77],
  win7: [103, 105],
  win8: [111, 112, 113, 114, 115, 117, 118],
  win10: [116, 119, 120, 121],
  win11: [122, 123],
};

/** The first `.ovf` in the start of a tar archive. The standard puts it before the disks. */
export function descriptorIn(archive: Buffer): string | undefined {
  for (let at = 0; at + BLOCK <= archive.length; ) {
    const field = (from: number, to: number) => archive.toString('utf8', at + from, at + to).split('\0')[0] ?? '';
    const size = Number.parseInt(field(124, 136), 8);
    if (!(size >= 0)) return undefined;
    if (field(0, 100).endsWith('.ovf')) return archive.toString('utf8', at + BLOCK, at + BLOCK + size);
    at += BLOCK + Math.ceil(size / BLOCK) * BLOCK;
  }
  return undefined;
}

/** Each element of this name, whatever its namespace, from its opening tag to its end. */
function elements(xml: string, name: string): string[] {
  const tag = `(?:\\w+:)?${name}`;
  return xml.match(new RegExp(`<${tag}(?:\\s[^<>]*?)?(?:/>|>.*?</${tag}>)`, 'gs')) ?? [];
}

function textOf(xml: string, name: string): string {
  return />([^<]*)</.exec(elements(xml, name)[0] ?? '')?.[1] ?? '';
}

function attribute(element: string | undefined, name: string): string {
  return new RegExp(`^[^>]*?\\s(?:\\w+:)?${name}=(["'])(.*?)\\1`).exec(element ?? '')?.[2] ?? '';
}

function disksIn(xml: string, items: string[]): ForeignGuest['disks'] {
  const having = (name: string, key: string, value: string | undefined) =>
    elements(xml, name).find((element) => attribute(element, key) === value);
  return items.flatMap((item) => {
    const disk = having('Disk', 'diskId', textOf(item, 'HostResource').split('/').at(-1));
    const file = attribute(having('File', 'id', attribute(disk, 'fileRef')), 'href');
    const controller = items.find((other) => textOf(other, 'InstanceID') === textOf(item, 'Parent'));
    if (textOf(item, 'ResourceType') !== DISK || !file || !controller) return [];
    const [, base, power] =
      /^\s*byte\s*\*\s*(\d+)\s*\^\s*(\d+)\s*$/.exec(attribute(disk, 'capacityAllocationUnits')) ?? [];
    return {
      key: (BUSES[textOf(controller, 'ResourceType')] ?? '') + textOf(item, 'AddressOnParent'),
      file,
      size: base ? Number(attribute(disk, 'capacity')) * Number(base) ** Number(power) : undefined,
    };
  });
}

/** What Proxmox reads from a descriptor. Like Proxmox, it ignores the unit of the memory and any controller's model. */
export function parseOvf(xml: string): ForeignGuest {
  const [system = ''] = elements(xml, 'VirtualSystem');
  const items = elements(system, 'Item');
  const ofType = (type: string) => items.filter((item) => textOf(item, 'ResourceType') === type);
  const amount = (type: string) => textOf(ofType(type)[0] ?? '', 'VirtualQuantity');
  const osId = Number(attribute(elements(system, 'OperatingSystemSection')[0], 'id'));
  const firmware = elements(system, 'Config').find((config) => attribute(config, 'key') === 'firmware');
  const name = textOf(system, 'Name') || attribute(system, 'id');
  return {
    args: {
      ...(name && { name: name.replace(/\s+/g, '-').replace(/[^a-z0-9.-]/gi, '') }),
      cores: amount(PROCESSOR),
      memory: amount(MEMORY),
      ostype: Object.keys(OS_TYPES).find((type) => OS_TYPES[type]?.includes(osId)) ?? 'other',
      ...(attribute(firmware, 'value') === 'efi' && { bios: 'ovmf' }),
    },
    disks: disksIn(xml, items),
    nics: ofType(NIC).map((nic) => ({
      model: /^(e1000e?|vmxnet3)$/.exec(textOf(nic, 'ResourceSubType').toLowerCase())?.[0] ?? 'e1000',
    })),
  };
}
