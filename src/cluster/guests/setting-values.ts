import { Failure } from '../../core/errors.ts';
import { quote } from '../../core/text.ts';
import { DISK_KEY } from '../../pve/guest-config.ts';
import type { GuestAddress } from '../../pve/request.ts';
import { splitList } from '../../pve/values.ts';
import { isAllocation } from '../../pve/volume-id.ts';
import { isPropertyString, mergeProperties, propertiesOf } from './property-settings.ts';
import { inProxmoxForm } from './typed-settings.ts';

type GuestType = GuestAddress['type'];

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
export function mergeSetting(type: GuestType, key: string, before: string | undefined, typed: string): string {
  const given = inProxmoxForm(key, typed);
  if (key === 'tags') return mergeTags(before ?? '', given);
  if (key === 'sshkeys') return encodeSshKeys(given);
  if (!isPropertyString(key) || !given) return given;
  const isNewNic = before === undefined && /^net\d+$/.test(key);
  return mergeProperties(
    key,
    isNewNic ? (type === 'vm' ? 'virtio' : `name=eth${key.slice(3)}`) : (before ?? ''),
    given,
  );
}

/** Whether two values mean the same, however their parts are ordered. */
export function isSameSetting(key: string, a: string | undefined, b: string | undefined): boolean {
  if (a === undefined || b === undefined) return a === b;
  const parts = (value: string): string => {
    if (key === 'tags') return splitList(value.toLowerCase()).sort().join();
    // Giving a bare order its key is a change, since only then can the web interface read it.
    if (key === 'startup') return splitList(value).sort().join();
    return isPropertyString(key)
      ? [...propertiesOf(key, value)]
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
  if (!isPropertyString(key)) return !/^(name|hostname|description)$/.test(key) && isSameValue(sent, stored);
  const [ours, theirs] = [propertiesOf(key, sent), propertiesOf(key, stored)];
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
