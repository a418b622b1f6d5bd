import { fail } from '../common/errors.ts';
import type { Cluster } from './cluster.ts';
import type { SimGuest } from './guest.ts';
import { contentOf, findVolume, storageIdOf } from './inventory.ts';
import { parseProperties } from './property-string.ts';
import { checkActive } from './storage.ts';
import { disksOf } from './volumes.ts';

const OPTIONS = ['cicustom', 'cipassword', 'citype', 'ciuser', 'ciupgrade', 'nameserver', 'searchdomain', 'sshkeys'];

export interface CloudInitRow {
  key: string;
  value?: string | number;
  pending?: string | number;
  delete?: 1;
}

/** Notes what a running VM's cloud-init drive was made with, before that setting changes. */
export function noteCloudInitChange(guest: SimGuest, key: string, change: string | number | null): void {
  if (!OPTIONS.includes(key) && !/^(name|(ipconfig|net)\d+)$/.test(key)) return;
  if (!disksOf(guest.config).some(({ role }) => role === 'cloudinit')) return;
  const { onCloudInitDrive: made } = guest;
  if (!(key in made)) made[key] = guest.config[key] ?? null;
  if (String(made[key]) === String(change)) delete made[key];
}

/** As in Proxmox, a name, NIC or `ipconfigN` is listed if it was added or removed, but not if it was changed. */
export function cloudInitRows({ config, onCloudInitDrive: made }: SimGuest): CloudInitRow[] {
  return [...new Set([...OPTIONS, ...Object.keys(made)])].flatMap((key): CloudInitRow[] => {
    const [old, now] = [made[key], config[key]].map((value) => (value && key === 'cipassword' ? '**********' : value));
    if (old === null) return [{ key, pending: now ?? undefined }];
    if (!now) return old === undefined ? [] : [{ key, delete: 1 }];
    if (!OPTIONS.includes(key)) return [];
    return [old ? { key, value: old, pending: now } : { key, value: now }];
  });
}

/** Proxmox reads the `cicustom` files whenever it makes the cloud-init drive, so a missing one fails the start. */
export function checkSnippets(cluster: Cluster, { config }: SimGuest, node: string): void {
  if (config.citype === 'opennebula' || !disksOf(config).some(({ role }) => role === 'cloudinit')) return;
  const snippets = parseProperties(config.cicustom);
  for (const volid of ['network', 'user', 'meta', 'vendor'].flatMap((kind) => snippets[kind] ?? [])) {
    const storage = cluster.storage(storageIdOf(volid));
    if (contentOf(volid) !== 'snippets') fail(`${volid} is not in the snippets directory`);
    checkActive(storage, node);
    // Activating the volume finds this out, before the file is opened.
    if (!findVolume(cluster, volid, node)) fail(`volume '${volid}' does not exist`);
  }
}
