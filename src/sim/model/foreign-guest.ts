import { fail, rejectParams } from '../common/errors.ts';
import type { Caller } from './access.ts';
import type { Cluster } from './cluster.ts';
import type { GuestConfig, SimGuest } from './guest.ts';
import { dropFile, findVolume, storageIdOf } from './inventory.ts';
import { GIB } from './property-string.ts';
import { checkRoom, folderOf, holdsFiles, pathOf, type SimFile, type SimStorage } from './storage.ts';
import type { Worker } from './tasks.ts';
import { DISK_KEY, formatOf, newVolumeId, parseDisk, printDisk } from './volumes.ts';

/** A guest in an OVA or on an ESXi host, as Proxmox understands it. */
export interface ForeignGuest {
  /** Its `create-args`. Default for `boot`: the disks in their order. */
  args: GuestConfig;
  /** `file` is in the archive, or beside the `.vmx`. */
  disks: { key: string; file: string; size?: number }[];
  nics: { model: string; macaddr?: string }[];
  /** Its name on the ESXi host. */
  name?: string;
  power?: 'poweredOn' | 'poweredOff' | 'suspended';
  /** Those that do not follow from the other fields. */
  warnings?: Record<string, string>[];
}

/** What an OVA holds if nothing else is known of it. */
const PLAIN_APPLIANCE: ForeignGuest = {
  args: { name: 'appliance', cores: '2', memory: '2048', ostype: 'l26' },
  disks: [{ key: 'scsi0', file: 'disk1.vmdk', size: 16 * GIB }],
  nics: [{ model: 'vmxnet3' }],
};

export function guestIn({ foreign }: SimFile): ForeignGuest {
  return foreign ?? PLAIN_APPLIANCE;
}

/** Puts a guest on the host of an `esxi` storage. Its disks are volumes there, which the storage does not list. */
export function addEsxiGuest(storage: SimStorage, guest: ForeignGuest & { name: string }): ForeignGuest {
  const folder = `ha-datacenter/datastore1/${guest.name}`;
  storage.files.push(
    { name: `${folder}/${guest.name}.vmx`, content: 'import', format: 'vmx', size: 0, ctime: 0, foreign: guest },
    ...guest.disks.map(({ file, size = GIB }) => ({
      name: `${folder}/${file}`,
      content: 'images',
      format: 'vmdk',
      size,
      ctime: 0,
    })),
  );
  return guest;
}

/** The OVA and the file in it that a disk line imports, if it does. */
function memberOf(key: string, value: string | number): { archive: string; file: string } | undefined {
  const from = DISK_KEY.test(key) ? parseDisk(key, value).options['import-from'] : undefined;
  const [, archive, file] = /^([^:]+:import\/[^/]+\.ova)\/([^/]+)$/.exec(from ?? '') ?? [];
  return archive && file ? { archive, file } : undefined;
}

export function checkWorkingStorage(cluster: Cluster, caller: Caller, given: GuestConfig, working?: string): void {
  for (const [key, value] of Object.entries(given)) {
    const whole = DISK_KEY.test(key) && /import-from=([^,]+\.(ova|ovf|vmx))(,|$)/.exec(String(value));
    if (whole) fail(`volume '${whole[1]}' - not a QEMU image format '${whole[2]}'`);
    const member = memberOf(key, value);
    if (!member) continue;
    const storage = cluster.storage(working ?? storageIdOf(member.archive));
    if (!holdsFiles(storage) || !storage.content.includes('images')) {
      rejectParams({
        [working ? 'import-working-storage' : key]:
          `import working storage '${storage.id}' does not support 'images' content type or is not file based.`,
      });
    }
    caller.need(`/storage/${storage.id}`, 'Datastore.AllocateSpace');
  }
}

/** Calls `store` with a setting. A disk in an OVA is a volume of the working storage for that time. */
export async function whileExtracted<T>(
  { cluster, guest, worker, working }: { cluster: Cluster; guest: SimGuest; worker: Worker; working?: string },
  key: string,
  value: string | number,
  store: (value: string | number) => Promise<T>,
): Promise<T> {
  const member = memberOf(key, value);
  if (!member) return store(value);
  const { archive, file } = member;
  const { vmid, node } = guest;
  const source = cluster.storage(storageIdOf(archive));
  const storage = cluster.storage(working ?? source.id);
  worker.log(`extracting ${archive}/${file}`);
  const ova = findVolume(cluster, archive, node);
  const command = `tar -x --force-local --no-same-owner -C ${folderOf(storage)}/images/${vmid}/tmp_${vmid} -f ${pathOf(source, archive.slice(source.id.length + 1))} ${file}`;
  const { size = GIB } =
    (ova && guestIn(ova).disks.find((disk) => disk.file === file)) ??
    fail(`error during extraction: command '${command}' failed: exit code 2 `);
  checkRoom(storage, node);
  const format = formatOf(file);
  const extracted = newVolumeId(storage, { ...guest, format });
  const name = extracted.slice(storage.id.length + 1);
  storage.files.push({ name, content: 'images', format, size, ctime: 0, node, vmid });
  worker.log(`finished extracting to ${extracted}`);
  try {
    const { volid, options } = parseDisk(key, value);
    return await store(printDisk(volid, { ...options, 'import-from': extracted }));
  } finally {
    dropFile(storage, name, node);
    worker.log(`cleaned up extracted image ${extracted}`);
  }
}
