import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { parseSize } from '../../core/units.ts';
import { DISK_KEY } from '../../pve/guest-config.ts';
import { formatProperties, parseProperties } from '../../pve/property-string.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { splitList } from '../../pve/values.ts';
import { isAllocation } from '../../pve/volume-id.ts';

type GuestType = GuestAddress['type'];

/** The settings that are property strings, each with the names of its default key. */
const PROPERTY_STRINGS: [key: RegExp, bare: string[]][] = [
  [DISK_KEY, ['file', 'volume']],
  [/^agent$/, ['enabled']],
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

/** Normalises a property string. The default key becomes '', and a VM NIC's `virtio=MAC` becomes model and address. */
function normalise(text: string, bare: string[]): Map<string, string> {
  const properties = new Map<string, string>();
  for (const [key, value] of parseProperties(text)) {
    const name = key.trim();
    if (bare.includes('model') && NIC_MODEL.test(name)) properties.set('', name).set('macaddr', value.trim());
    else properties.set(bare.includes(name) ? '' : name, value.trim());
  }
  return properties;
}

function mergeProperties(key: string, bare: string[], before: string, given: string): string {
  const merged = normalise(before, bare);
  const changes = normalise(given, bare);
  const replacesVolume = changes.has('') && changes.get('') !== merged.get('');
  if (DISK_KEY.test(key) && replacesVolume) {
    for (const stale of ['size', 'format']) merged.delete(stale);
    if (isAllocation(changes.get('') ?? '')) merged.delete('media');
  } else if (DISK_KEY.test(key) && changes.has('size') && changes.get('size') !== merged.get('size')) {
    throw new Failure('invalid_input', `setting size would only relabel ${key}. Use resize.`);
  }
  // A device is given by its address or by a mapping, never both.
  if (changes.get('mapping')) merged.delete('');
  else if (changes.get('')) merged.delete('mapping');
  if (key === 'smbios1' && merged.get('base64') === '1' && !changes.has('base64')) {
    for (const [name, value] of changes) if (name !== 'uuid') changes.set(name, Buffer.from(value).toString('base64'));
  }
  // Proxmox refuses a gateway beside an address that is not static.
  for (const [address, gateway] of [
    ['ip', 'gw'],
    ['ip6', 'gw6'],
  ] as const) {
    if (/^(dhcp|auto|manual)$/.test(changes.get(address) ?? '')) merged.delete(gateway);
  }
  for (const [name, value] of changes) {
    if (value) merged.set(name, value);
    else merged.delete(name);
  }
  const [model, mac] = [merged.get(''), merged.get('macaddr')];
  if (!model || !mac) return formatProperties(merged);
  return formatProperties(
    new Map([[model, mac], ...[...merged].filter(([name]) => name !== '' && name !== 'macaddr')]),
  );
}

/** `+a,-b` edits the list; plain tags replace it. */
function mergeTags(before: string, given: string): string {
  const edits = splitList(given);
  const signed = edits.filter((edit) => /^[+-]/.test(edit));
  if (signed.length === 0) return edits.join(';');
  if (signed.length < edits.length)
    throw new Failure(
      'invalid_input',
      `tags ${quote(given)} mixes edits and plain tags. Write "+a,-b" to edit, or "a,b" to replace.`,
    );
  let tags = splitList(before);
  for (const edit of edits) {
    const has = (tag: string): boolean => tag.toLowerCase() === edit.slice(1).toLowerCase();
    if (edit.startsWith('-')) tags = tags.filter((tag) => !has(tag));
    else if (!tags.some(has)) tags.push(edit.slice(1));
  }
  return tags.join(';');
}

/** A VM's keys are percent-encoded within the value, even in JSON. */
function encodeSshKeys(keys: string): string {
  return /\s/.test(keys) ? encodeURIComponent(keys.trim()) : keys;
}

/** The whole value to write, since Proxmox replaces a setting and drops whatever is left out. Empty means none. */
export function mergeSetting(type: GuestType, key: string, before: string | undefined, given: string): string {
  if (key === 'tags') return mergeTags(before ?? '', given);
  if (key === 'sshkeys') return encodeSshKeys(given);
  if (/^(memory|swap|balloon)$/.test(key) && /[a-z]$/i.test(given))
    return String(Math.round((parseSize(given) ?? NaN) / 2 ** 20) || given);
  const bare = PROPERTY_STRINGS.find(([pattern]) => pattern.test(key))?.[1];
  if (!bare || !given) return given;
  const isNewNic = before === undefined && /^net\d+$/.test(key);
  return mergeProperties(
    key,
    bare,
    isNewNic ? (type === 'vm' ? 'virtio' : `name=eth${key.slice(3)}`) : (before ?? ''),
    given,
  );
}

/** Whether two values mean the same, however their parts are ordered. */
export function isSameSetting(key: string, a: string | undefined, b: string | undefined): boolean {
  if (a === undefined || b === undefined) return a === b;
  const bare = PROPERTY_STRINGS.find(([pattern]) => pattern.test(key))?.[1];
  const parts = (value: string): string => {
    if (key === 'tags') return splitList(value.toLowerCase()).sort().join();
    return bare
      ? [...normalise(value, bare)]
          .map((pair) => pair.join('='))
          .sort()
          .join()
      : value.trimEnd();
  };
  return parts(a) === parts(b);
}

/** Proxmox spells flags and numbers its own way, and MAC addresses in capitals. */
function isSameValue(a: string | undefined, b: string | undefined): boolean {
  const plain = (value = ''): string =>
    value
      .toLowerCase()
      .replace(/^(true|yes|on)$/, '1')
      .replace(/^(false|no|off)$/, '0');
  return plain(a) === plain(b) || (Boolean(a && b) && Number(a) === Number(b));
}

/** Whether `stored` is what Proxmox makes of `sent`: it fills in addresses, sizes, volumes and versions. */
export function isStoredAs(key: string, sent: string, stored: string): boolean {
  if (isSameSetting(key, sent, stored) || (key === 'vmgenid' && sent === '1')) return true;
  if (/^(tags|nameserver|searchdomain)$/.test(key))
    return isSameSetting('tags', [...new Set(splitList(sent.toLowerCase()))].join(), stored);
  const bare = PROPERTY_STRINGS.find(([pattern]) => pattern.test(key))?.[1];
  if (!bare) return !/^(name|hostname|description)$/.test(key) && isSameValue(sent, stored);
  const [ours, theirs] = [normalise(sent, bare), normalise(stored, bare)];
  const [wanted = '', got = ''] = [ours.get(''), theirs.get('')];
  if (DISK_KEY.test(key) && isAllocation(wanted)) return wanted.split(':')[0] === got.split(':')[0];
  // A Windows VM's machine type is pinned to a version.
  if (key === 'machine' && got.startsWith(wanted === 'q35' ? 'pc-q35-' : 'pc-i440fx-') && !/\d\.\d/.test(wanted))
    theirs.set('', wanted);
  const isFilledIn = (name: string): boolean =>
    name === 'size' || (!ours.has(name) && /^(macaddr|hwaddr|type|media)$/.test(name));
  return [...ours.keys(), ...theirs.keys()].every(
    (name) => isFilledIn(name) || isSameValue(ours.get(name), theirs.get(name)),
  );
}
