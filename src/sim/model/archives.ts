import { DAY, toSeconds } from '../common/clock.ts';
import type { Cluster } from './cluster.ts';
import { nameOf, type SimGuest, systemOf } from './guest.ts';
import { contentOf, storageIdOf } from './inventory.ts';
import { localTimeOf, type SimNode } from './node.ts';
import { GIB } from './property-string.ts';
import type { SimFile, SimStorage } from './storage.ts';
import { formatOf, ownerOfVolume } from './volumes.ts';

const EXTENSIONS: Record<string, string> = { zstd: '.zst', gzip: '.gz', lzo: '.lzo', 1: '.lzo' };

export interface VolumeSpec extends Partial<Omit<SimFile, 'name'>> {
  /** Such as `local-lvm:vm-999-disk-0` or `local:iso/tools.iso`. */
  volid: string;
}

export interface BackupSpec {
  vmid: number;
  storage: string;
  /** Default: the guest's node. */
  node?: string;
  daysAgo?: number;
  notes?: string;
  protected?: boolean;
}

/** Puts a volume on a storage without any config knowing of it. */
export function addVolume(cluster: Cluster, { volid, ...spec }: VolumeSpec, defaultNode: string): SimFile {
  const storage = cluster.storage(storageIdOf(volid));
  const content = formatOf(volid) === 'subvol' ? 'rootdir' : contentOf(volid);
  const formats: Record<string, string> = {
    iso: 'iso',
    snippets: 'snippet',
    vztmpl: `t${/\.(zst|xz)$/.exec(volid)?.[1] ?? 'gz'}`,
  };
  const file = {
    name: volid.slice(storage.id.length + 1),
    content,
    format: formats[content] ?? (volid.endsWith('.ova') ? 'ova' : formatOf(volid)),
    size: content === 'snippets' ? 512 : 8 * GIB,
    ctime: toSeconds(cluster.now()),
    vmid: ownerOfVolume(volid),
    ...spec,
    node: spec.node ?? defaultNode,
  };
  storage.files.push(file);
  return file;
}

function archiveName(
  storage: SimStorage,
  { kind, vmid }: SimGuest,
  at: number,
  host: SimNode,
  compress: string,
): [name: string, format: string] {
  const time = storage.type === 'pbs' ? new Date(at).toISOString().slice(0, 19) : localTimeOf(host, at);
  const type = kind === 'qemu' ? 'vm' : 'ct';
  if (storage.type === 'pbs') return [`backup/${type}/${vmid}/${time}Z`, `pbs-${type}`];
  const format = `${kind === 'qemu' ? 'vma' : 'tar'}${EXTENSIONS[compress] ?? ''}`;
  return [`backup/vzdump-${kind}-${vmid}-${time.replace(/[-:]/g, '_').replace('T', '-')}.${format}`, format];
}

/** A backup of the guest as it is now, dated `at`. */
export function archiveOf(
  cluster: Cluster,
  guest: SimGuest,
  storage: SimStorage,
  at: number,
  compress = 'zstd',
): SimFile {
  const { kind, vmid, node } = guest;
  const [name, format] = archiveName(storage, guest, at, cluster.node(node), compress);
  const config = Object.entries(guest.config).filter(([key]) => !/^(lock|parent|unused\d+)$/.test(key));
  return {
    name,
    format,
    content: 'backup',
    size: 2 * GIB,
    ctime: toSeconds(at),
    node,
    vmid,
    subtype: kind,
    encrypted: storage.encryptionKey,
    saved: { config: Object.fromEntries(config), system: systemOf(guest) },
  };
}

export function addBackup(cluster: Cluster, guest: SimGuest, spec: BackupSpec): string {
  const { node = guest.node, daysAgo = 0, notes = nameOf(guest) } = spec;
  const storage = cluster.storage(spec.storage);
  const file = {
    ...archiveOf(cluster, guest, storage, cluster.now() - daysAgo * DAY),
    node,
    notes,
    protected: spec.protected,
  };
  storage.files.push(file);
  return `${storage.id}:${file.name}`;
}

/** Only a backup with a standard name is dated by that name, counted for retention, and pruned. */
export function isStandardArchive({ name }: SimFile): boolean {
  return /^backup\/((vm|ct)\/|vzdump-(qemu|lxc)-\d+-\d{4}(_\d\d){2}-\d\d(_\d\d){2}\.(vma|tar)(\.(zst|gz|lzo))?$)/.test(
    name,
  );
}

/** Acts like `mv` on the node. A file with a non-standard name is listed with the time of the rename. */
export function renameBackup(cluster: Cluster, volid: string, fileName: string): string {
  const storage = cluster.storage(storageIdOf(volid));
  const file = storage.files.find(({ name }) => `${storage.id}:${name}` === volid);
  if (!file) throw new Error(`the simulator has no backup ${volid}`);
  file.name = `backup/${fileName}`;
  if (!isStandardArchive(file)) file.ctime = toSeconds(cluster.now());
  return `${storage.id}:${file.name}`;
}
