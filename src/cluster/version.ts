import { getVersion } from '../pve/api/cluster.ts';
import type { Reader } from '../pve/api/reader.ts';

/** The major versions of Proxmox VE that are supported. */
export const OLDEST_MAJOR = 8;
export const NEWEST_MAJOR = 9;

/**
 * Sys.AccessNetwork came with libpve-access-control 8.1.2, in Proxmox VE 8.1.5. Before that, a download from a URL
 * needs Sys.Audit and Sys.Modify on `/`.
 */
export function hasAccessNetwork(version: string): boolean {
  const [major = 0, minor = 0, patch = 0] = version.split(/\D/).map(Number);
  return (major - 8 || minor - 1 || patch - 5) >= 0;
}

export async function isAtLeast(api: Reader, major: number, minor: number): Promise<boolean> {
  const [has = 0, hasMinor = 0] = (await getVersion(api)).version.split(/\D/).map(Number);
  return has > major || (has === major && hasMinor >= minor);
}

export async function readVersion(api: Reader): Promise<{ version: string; major: number }> {
  const { version } = await getVersion(api);
  return { version, major: Number.parseInt(version, 10) };
}
