import { Failure } from '../../core/errors.ts';
import { DISK_KEY } from '../../pve/guest-config.ts';
import { formatProperties, parseProperties } from '../../pve/property-string.ts';
import { isAllocation } from '../../pve/volume-id.ts';

/** The settings that are property strings, each with the names of its default key. */
const PROPERTY_STRINGS: [key: RegExp, bare: string[]][] = [
  [DISK_KEY, ['file', 'volume']],
  [/^agent$/, ['enabled']],
  [/^boot$/, ['legacy']],
  [/^cpu$/, ['cputype']],
  [/^(machine|vga|amd-sev|intel-tdx)$/, ['type']],
  [/^(usb|hostpci)\d+$/, ['host']],
  [/^(net\d+|watchdog)$/, ['model']],
  [/^rng0$/, ['source']],
  [/^virtiofs\d+$/, ['dirid']],
  [/^dev\d+$/, ['path']],
  [/^startup$/, ['order']],
  [/^(ipconfig\d+|numa\d+|audio0|smbios1|cicustom|features|ivshmem|spice_enhancements)$/, []],
];

const NIC_MODEL = /^(virtio|e1000(e|-\w+)?|i8255\w+|ne2k_(isa|pci)|pcnet|rtl8139|vmxnet3)$/;

/** One part as it is written. The key of a bare value is ''. */
type Part = [key: string, value: string];

function defaultKeysOf(setting: string): string[] {
  return PROPERTY_STRINGS.find(([pattern]) => pattern.test(setting))?.[1] ?? [];
}

export function isPropertyString(setting: string): boolean {
  return PROPERTY_STRINGS.some(([pattern]) => pattern.test(setting));
}

/** A VM's NIC has its model and address in one part, as in `virtio=MAC`. */
function isModelWithMac(setting: string, key: string): boolean {
  return setting.startsWith('net') && NIC_MODEL.test(key.trim());
}

/** One name for all spellings of a key, since Proxmox refuses a key beside its alias. The default key is ''. */
function nameOf(setting: string, key: string): string {
  const name = key.trim();
  if (defaultKeysOf(setting).includes(name) || isModelWithMac(setting, name)) return '';
  return name
    .replace(/^((?:bps|iops)_(?:rd|wr))_length$/, '$1_max_length')
    .replace(/^(freeze-fs-on-backup|guest-fsfreeze)$/, 'freeze-fs');
}

/** What a property string means, whatever its spelling. The default key's value is under ''. */
export function propertiesOf(setting: string, text: string): Map<string, string> {
  const properties = new Map<string, string>();
  for (const [key, value] of parseProperties(text)) {
    if (isModelWithMac(setting, key)) properties.set('', key.trim()).set('macaddr', value.trim());
    else properties.set(nameOf(setting, key), value.trim());
  }
  return properties;
}

/** The parts that cannot stay beside the changed ones. */
function displacedBy(setting: string, old: Map<string, string>, changes: Map<string, string>): string[] {
  const displaced: string[] = [];
  const volume = DISK_KEY.test(setting) ? changes.get('') : undefined;
  if (volume !== undefined && volume !== old.get(''))
    displaced.push('size', 'format', ...(isAllocation(volume) ? ['media'] : []));
  else if (DISK_KEY.test(setting) && changes.has('size') && changes.get('size') !== old.get('size'))
    throw new Failure('invalid_input', `setting size would only relabel ${setting}. Use resize.`);
  // A device is given by its address or by a mapping, and a boot order in the old form or the new, never both.
  const alternative = setting === 'boot' ? 'order' : 'mapping';
  if (changes.get(alternative)) displaced.push('');
  else if (changes.get('')) displaced.push(alternative);
  // Proxmox refuses a gateway beside an address that is not static.
  for (const six of ['', '6'])
    if (/^(dhcp|auto|manual)$/.test(changes.get(`ip${six}`) ?? '')) displaced.push(`gw${six}`);
  return displaced.filter((name) => !changes.has(name));
}

/** The part with its new value, under the key that it had. */
function rewritten(setting: string, [key]: Part, value: string): Part {
  if (key) return [key, value];
  // The web interface cannot read a bare startup order, and Proxmox takes any = for the end of a key.
  return [setting === 'startup' || value.includes('=') ? (defaultKeysOf(setting).at(-1) ?? '') : '', value];
}

/** Changes the parts that `given` names, and drops those that it leaves empty. All others keep spelling and place. */
export function mergeProperties(setting: string, before: string, given: string): string {
  const [old, changes] = [propertiesOf(setting, before), propertiesOf(setting, given)];
  if (setting === 'smbios1' && old.get('base64') === '1' && !changes.has('base64')) {
    for (const [name, value] of changes) if (name !== 'uuid') changes.set(name, Buffer.from(value).toString('base64'));
  }
  for (const name of displacedBy(setting, old, changes)) changes.set(name, '');

  const givenKeys = [...parseProperties(given).keys()].map((key) => key.trim());
  const joinsMac = !old.has('macaddr') && givenKeys.some((key) => isModelWithMac(setting, key));
  const unplaced = new Map([...changes].filter(([name, value]) => value && !old.has(name)));
  const nicPart = (model: string, mac: string | undefined): Part => (mac ? [model, mac] : ['', model]);
  const kept = [...parseProperties(before)].flatMap((part): Part[] => {
    const name = nameOf(setting, part[0]);
    const now = (of: string): string | undefined => changes.get(of) ?? old.get(of);
    if (isModelWithMac(setting, part[0]) || (joinsMac && !part[0])) {
      const [model, mac] = [now(''), now('macaddr')];
      unplaced.delete('macaddr');
      if (model === old.get('') && mac === old.get('macaddr')) return [part];
      return model ? [nicPart(model, mac)] : mac ? [['macaddr', mac]] : [];
    }
    const value = changes.get(name);
    return value === undefined ? [part] : value ? [rewritten(setting, part, value)] : [];
  });
  const added = [...unplaced].map(([name, value]) => {
    const key = givenKeys.find((each) => nameOf(setting, each) === name && !isModelWithMac(setting, each));
    return rewritten(setting, [key ?? name, ''], value);
  });
  return formatProperties([...added.filter(([key]) => !key), ...kept, ...added.filter(([key]) => key)]);
}
