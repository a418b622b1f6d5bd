import { fail } from '../errors.ts';
import { GIB } from './property-string.ts';

export type StorageType = 'dir' | 'nfs' | 'cifs' | 'lvm' | 'lvmthin' | 'zfspool' | 'rbd';

/** A volume that belongs to no guest's config: a backup, an ISO or a container template. */
export interface SimFile {
  /** The volume id after the storage's name, such as `iso/debian.iso`. */
  name: string;
  content: string;
  format: string;
  size: number;
  ctime: number;
  /** The node that holds it, on a storage that is not shared. */
  node?: string;
  vmid?: number;
  subtype?: string;
  notes?: string;
}

export interface SimStorage {
  id: string;
  type: StorageType;
  content: string[];
  shared: boolean;
  /** Absent means every node. */
  nodes?: string[];
  disabled?: boolean;
  totalBytes: number;
  usedBytes: number;
  files: SimFile[];
}

export type StorageSpec = Pick<SimStorage, 'id' | 'type'> & Partial<SimStorage>;

export function newStorage(spec: StorageSpec): SimStorage {
  return {
    content: ['images', 'rootdir'],
    shared: ['nfs', 'cifs', 'rbd'].includes(spec.type),
    totalBytes: 1024 * GIB,
    usedBytes: 200 * GIB,
    files: [],
    ...spec,
  };
}

export function holdsFiles({ type }: SimStorage): boolean {
  return type === 'dir' || type === 'nfs' || type === 'cifs';
}

export function isOnNode(storage: SimStorage, node: string): boolean {
  return storage.nodes?.includes(node) ?? true;
}

export function isEnabled(storage: SimStorage, node: string): boolean {
  return !storage.disabled && isOnNode(storage, node);
}

export function checkEnabled(storage: SimStorage, node: string): SimStorage {
  if (storage.disabled) fail(`storage '${storage.id}' is disabled`);
  if (!isOnNode(storage, node)) fail(`storage '${storage.id}' is not available on node '${node}'`);
  return storage;
}
